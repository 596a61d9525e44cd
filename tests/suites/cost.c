/*
 * The limits on cost in docs/safety.md, for generated programs. Each runs without and with fimrc, and checks
 * its own results, data and pinned bytes. What needs both runs is compared here.
 *
 * TEST_SEED is the first program's seed, and COST_PROGRAMS their number, which `make soak` raises.
 */
#include "tests/harness/harness.h"

#include <inttypes.h>
#include <stdio.h>

enum { PROGRAMS = 100, PROGRAMS_PER_RUN = 250, REGISTRATIONS_TO_LEARN = 3, OWN_MEMORY = 16 << 20 };

struct outcome {
    uint64_t requests, registrations, registered_bytes, widened_blocks, widened_bytes, peak_resident, cpu_ns;
    const char *fault;
};

static struct outcome next_outcome(char **text)
{
    char *line = strsep(text, "\n");
    struct outcome outcome;
    uint64_t *const fields[] = {&outcome.requests,       &outcome.registrations, &outcome.registered_bytes,
                                &outcome.widened_blocks, &outcome.widened_bytes, &outcome.peak_resident,
                                &outcome.cpu_ns};

    EXPECT(line && *line);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        *fields[i] = strtoull(line, &line, 10);
    outcome.fault = line + 1;
    return outcome;
}

static const char *excess(const char *what, uint64_t with, uint64_t without)
{
    return text_of("%" PRIu64 " %s with fimrc, and %" PRIu64 " without", with, what, without);
}

/* Returns what is wrong, or NULL. */
static const char *judge(const struct outcome *plain, const struct outcome *cached)
{
    if (*plain->fault)
        return text_of("even without fimrc, %s", plain->fault);
    if (*cached->fault)
        return cached->fault;
    if (cached->requests != plain->requests)
        return excess("requests", cached->requests, plain->requests);
    if (cached->registrations > plain->registrations + REGISTRATIONS_TO_LEARN * cached->widened_blocks)
        return excess("real registrations", cached->registrations, plain->registrations);
    if (cached->registered_bytes > 4 * (plain->registered_bytes + cached->widened_bytes))
        return excess("bytes registered", cached->registered_bytes, plain->registered_bytes);
    if (cached->peak_resident > plain->peak_resident + OWN_MEMORY)
        return excess("bytes resident", cached->peak_resident, plain->peak_resident);
    return NULL;
}

struct totals {
    uint64_t requests, registrations, widened_blocks;
};

static void compare(uint64_t first, uint64_t count, struct totals *totals)
{
    const char *command = text_of("%s TIMEOUT=300 cost run %" PRIu64 " %" PRIu64,
                                  memlock_is_tight() ? "FI_PIN_PAGES=no" : "", first, count);
    struct run without = passes(run_plain("%s", command));
    struct run with = passes(run_preloaded("FIMRC_STATS= %s", command));

    for (uint64_t seed = first; seed < first + count; seed++) {
        const struct outcome plain = next_outcome(&without.out), cached = next_outcome(&with.out);
        const char *fault = judge(&plain, &cached);

        EXPECT_MSG(!fault, "seed %" PRIu64 ": %s\n%s", seed, fault,
                   passes(run_plain("cost steps %" PRIu64, seed)).out);
        totals->requests += cached.requests;
        totals->registrations += cached.registrations;
        totals->widened_blocks += cached.widened_blocks;
    }
}

TEST(generated_programs_stay_within_the_limits, HOST)
{
    const char *setting = getenv("COST_PROGRAMS");
    const uint64_t programs = setting ? strtoull(setting, NULL, 10) : PROGRAMS;
    struct totals totals = {0};

    for (uint64_t done = 0; done < programs; done += PROGRAMS_PER_RUN)
        compare(test_seed() + done, programs - done < PROGRAMS_PER_RUN ? programs - done : PROGRAMS_PER_RUN,
                &totals);
    note("%" PRIu64 " programs made %" PRIu64 " requests, %" PRIu64 " of them real, and used %" PRIu64
         " buffers through wider regions",
         programs, totals.requests, totals.registrations, totals.widened_blocks);
    if (programs >= PROGRAMS)
        EXPECT_THAT(totals.registrations, <, totals.requests);
}
