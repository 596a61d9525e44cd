#include "shim/report/advice.h"

#include <inttypes.h>
#include <string.h>

/* A cause is worth a line once it has cost this many real registrations, and a fifth of them all. */
enum { FEWEST_CASES = 16, SMALLEST_SHARE = 5 };

struct draft {
    const struct report *report;
    const struct snapshot *figures;
    const uint64_t *totals, *misses, *bypasses;
    const struct options *options;
    struct advice *advice;
    struct text text;
};

static uint64_t real_registrations(const struct draft *draft)
{
    return capped_sum(draft->totals[TOTAL_MISSES], draft->totals[TOTAL_BYPASSES]);
}

/* Nor is it worth one where hits outnumber it a hundred times over. */
static bool matters(const struct draft *draft, uint64_t cases)
{
    return cases / draft->report->processes >= FEWEST_CASES &&
           cases >= real_registrations(draft) / SMALLEST_SHARE && cases >= draft->totals[TOTAL_HITS] / 100;
}

/* While fimrc backs off it cannot tell why a request would have missed, so those are shared out pro rata. */
static bool misses_matter(const struct draft *draft, uint64_t misses)
{
    uint64_t unseen = scaled(draft->bypasses[BYPASS_BACKOFF], misses, draft->totals[TOTAL_MISSES]);
    return misses / draft->report->processes >= FEWEST_CASES && matters(draft, capped_sum(misses, unseen));
}

static bool misses_from(struct draft *draft, enum miss_reason reason, const char *cause)
{
    uint64_t misses = draft->misses[reason];
    text_add(&draft->text, "%s of misses %s", share_words(misses, draft->totals[TOTAL_MISSES]).s, cause);
    return misses_matter(draft, misses);
}

static bool requests_from(struct draft *draft, uint64_t cases, const char *cause)
{
    text_add(&draft->text, "%s of requests %s", share_words(cases, draft->totals[TOTAL_REQUESTS]).s, cause);
    return matters(draft, cases);
}

static bool recommend(struct draft *draft, const char *variable, const char *value, const char *cost)
{
    draft->advice->variable = variable;
    text_copy(draft->advice->value.s, sizeof draft->advice->value.s, value);
    text_add(&draft->text, ": set %s=%s. %s", variable, value, cost);
    return true;
}

static bool conclude(struct draft *draft, const char *words)
{
    text_add(&draft->text, "%s", words);
    return true;
}

/* Up to the next of 1, 2, 3, 4, 6, 8, 12, 16 and so on. */
static uint64_t round_figure(uint64_t least)
{
    uint64_t power = 1;
    while (power < least && power < UINT64_C(1) << 62)
        power *= 2;
    return power >= 4 && power / 4 * 3 >= least ? power / 4 * 3 : power;
}

/* Room for what was kept and what was missed, and a quarter to spare. */
static uint64_t needed(uint64_t limit, uint64_t refetched)
{
    return round_figure(scaled(capped_sum(limit, refetched), 5, 4));
}

static bool has_own_cache(const struct domain_row *domain)
{
    return domain->own_cache;
}

static bool could_cover(const struct domain_row *domain)
{
    return domain->cached && !domain->cover && !domain->program_keys;
}

static bool short_of_regions(const struct draft *draft)
{
    uint64_t limit = draft->figures->max_regions;
    return limit != OPTION_UNLIMITED && draft->totals[TOTAL_PEAK_IDLE_REGIONS] >= limit - limit / 8;
}

static bool short_of_resources(const struct draft *draft)
{
    return misses_matter(draft, draft->misses[MISS_EVICTED]) && draft->totals[TOTAL_EXHAUSTIONS] > 0;
}

static bool raise_bytes(struct draft *draft, uint64_t bytes)
{
    uint64_t memlock = draft->figures->memlock_limit;
    recommend(draft, "FIMRC_MAX_BYTES", size_setting(bytes).s, "That much may stay pinned in each process.");
    if (bytes > memlock / 2)
        text_add(&draft->text, " Raise the memlock limit too (ulimit -l), which is %s.",
                 size_words(memlock).s);
    return true;
}

static bool more_bytes(struct draft *draft)
{
    uint64_t limit = draft->figures->max_bytes;
    return limit != OPTION_UNLIMITED && !short_of_regions(draft) && !short_of_resources(draft) &&
           misses_from(draft, MISS_EVICTED, "followed an eviction") &&
           raise_bytes(draft, needed(limit, draft->totals[TOTAL_REFETCHED_BYTES]));
}

static bool more_regions(struct draft *draft)
{
    uint64_t regions = needed(draft->figures->max_regions, draft->totals[TOTAL_REFETCHED_REGIONS]);
    return short_of_regions(draft) && !short_of_resources(draft) &&
           misses_from(draft, MISS_EVICTED, "followed an eviction") &&
           recommend(draft, "FIMRC_MAX_REGIONS", count_words(regions).s,
                     "All ranks on a host draw on the device's one supply of regions.");
}

static bool more_resources(struct draft *draft)
{
    uint64_t memlock = draft->figures->memlock_limit;
    if (!short_of_resources(draft))
        return false;
    misses_from(draft, MISS_EVICTED, "followed an eviction, and the provider ran out of room");
    if (memlock != UINT64_MAX)
        text_add(&draft->text, ": raise the memlock limit (ulimit -l), which is %s.", size_words(memlock).s);
    else
        conclude(draft, ": no memlock limit applies, so run fewer ranks on each device, or raise its limit.");
    return conclude(draft, " More memory will stay pinned.");
}

static bool too_large(struct draft *draft)
{
    uint64_t largest = 0;
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        if (draft->figures->sizes[i].bypasses)
            largest = i + 1 < SIZE_CLASSES ? size_class_limit(i) : 4 * size_class_limit(i - 1);
    uint64_t bytes = capped_sum(largest, draft->figures->max_bytes);
    return requests_from(draft, draft->bypasses[BYPASS_TOO_LARGE], "were larger than the whole cache") &&
           raise_bytes(draft, round_figure(bytes));
}

static bool too_small(struct draft *draft)
{
    return requests_from(draft, draft->bypasses[BYPASS_TOO_SMALL], "were below FIMRC_MIN_SIZE") &&
           recommend(draft, "FIMRC_MIN_SIZE", "0", "Small buffers will take up regions too.");
}

/* No pause in the run was longer than the run. */
static bool longer_timeout(struct draft *draft)
{
    uint64_t seconds = draft->report->elapsed_ns / NS_PER_SECOND + 1;
    uint64_t tenfold = scaled(draft->options->idle_timeout_ns, 10, NS_PER_SECOND);
    seconds = tenfold && tenfold < seconds ? tenfold : seconds;
    seconds = seconds > 60 ? (seconds + 59) / 60 * 60 : seconds;
    return draft->options->idle_timeout_ns < scaled(seconds, NS_PER_SECOND, 1) &&
           misses_from(draft, MISS_EXPIRED, "came after the idle timeout") &&
           recommend(draft, "FIMRC_IDLE_TIMEOUT", time_setting(scaled(seconds, NS_PER_SECOND, 1)).s,
                     "Idle memory stays pinned, and closed keys stay valid, for that long.");
}

static bool keep_freed(struct draft *draft)
{
    if (draft->options->free_policy == FREE_KEEP || !draft->figures->layers[LAYER_ALLOCATOR].active ||
        !misses_from(draft, MISS_FREED, "were for memory that had been freed and allocated again"))
        return false;
    if (draft->options->free_policy == FREE_DROP && !draft->totals[TOTAL_WRITABLE_KEYS])
        return recommend(draft, "FIMRC_FREE", "auto", "A freed block may stay pinned for 250 ms.");
    return recommend(draft, "FIMRC_FREE", "keep",
                     "Freed blocks stay pinned until the idle timeout, and a peer with an old key can reach "
                     "their next contents.");
}

static bool cover_remote(struct draft *draft)
{
    bool exact = draft->options->remote == REMOTE_AUTO || draft->options->remote == REMOTE_EXACT;
    return exact && report_any_domain(draft->report, could_cover) &&
           misses_from(draft, MISS_INEXACT_RANGE, "asked for remote rights on part of a cached region") &&
           recommend(draft, "FIMRC_REMOTE", "cover",
                     "A peer's key may then reach beyond the range that it was given.");
}

static bool keep_remote(struct draft *draft)
{
    bool revoking = draft->options->remote == REMOTE_READ || draft->options->remote == REMOTE_OFF;
    uint64_t closed = draft->options->mode == MODE_SHARE ? 0 : draft->misses[MISS_CLOSED];
    return revoking &&
           requests_from(draft, capped_sum(closed, draft->bypasses[BYPASS_REMOTE]),
                         "had remote rights, which FIMRC_REMOTE closes for real") &&
           recommend(draft, "FIMRC_REMOTE", "exact",
                     "Keys then outlive their close, so not if the program closes to cancel or revoke.");
}

static bool keep_closed(struct draft *draft)
{
    return draft->options->mode == MODE_SHARE &&
           misses_from(draft, MISS_CLOSED, "repeated a registration that had been closed") &&
           recommend(draft, "FIMRC_MODE", "cache",
                     "Regions then outlive their close, so not if the program closes to cancel or revoke.");
}

static bool shared_memory(struct draft *draft)
{
    return !draft->options->shared_memory &&
           requests_from(draft, draft->bypasses[BYPASS_SHARED_MEMORY], "were for shared or file memory") &&
           recommend(draft, "FIMRC_SHARED_MEMORY", "yes",
                     "You vouch that nobody truncates those files or punches holes in them.");
}

static bool cuda_memory(struct draft *draft)
{
    return !draft->options->cuda &&
           requests_from(draft, draft->bypasses[BYPASS_CUDA_MEMORY], "were for CUDA memory") &&
           recommend(draft, "FIMRC_CUDA", "yes", "It is experimental, and every hit asks the driver.");
}

static bool unwatched(struct draft *draft)
{
    if (draft->figures->layers[LAYER_USERFAULTFD].active || draft->options->userfaultfd == BACKSTOP_TRY ||
        !requests_from(draft, draft->bypasses[BYPASS_UNWATCHED], "were not cached for want of userfaultfd"))
        return false;
    return recommend(
        draft, "FIMRC_USERFAULTFD", "try",
        draft->options->userfaultfd == BACKSTOP_NO
            ? "It takes a thread and a descriptor."
            : "Memory released around libc may then go unseen; better still, allow userfaultfd.");
}

static bool all_providers(struct draft *draft)
{
    uint64_t cases = 0;
    for (size_t i = 0; i < draft->figures->domain_count; i++) {
        const struct domain_row *domain = &draft->figures->domains[i];
        if (domain->pins && strstr(domain->note, "FIMRC_PROVIDERS"))
            cases = capped_sum(cases, domain->bypasses);
    }
    return requests_from(draft, cases, "went to a provider that FIMRC_PROVIDERS leaves out") &&
           recommend(draft, "FIMRC_PROVIDERS", "auto", "Its idle registrations will stay pinned.");
}

static bool start_caching(struct draft *draft)
{
    const struct report *report = draft->report;
    if (draft->options->mode != MODE_OBSERVE || !report_pins(draft->report) ||
        report_any_domain(draft->report, has_own_cache) || report->saved_ns <= report->cost_ns ||
        !requests_from(draft, draft->totals[TOTAL_HITS], "would have been hits"))
        return false;
    recommend(draft, "FIMRC_MODE", "cache", "About ");
    text_add(&draft->text, "%s would stay pinned.", size_words(draft->totals[TOTAL_PEAK_IDLE_BYTES]).s);
    return true;
}

static bool slower_than_provider(struct draft *draft)
{
    const struct report *report = draft->report;
    if (!report_any_domain(draft->report, has_own_cache) || !matters(draft, draft->totals[TOTAL_FORGONE]))
        return false;
    if (draft->options->mode == MODE_OBSERVE) {
        text_add(&draft->text,
                 "Caching would cost more than the provider's own cache, which may be serving %" PRIu64
                 " requests that fimrc would register for real.",
                 draft->totals[TOTAL_FORGONE]);
        return true;
    }
    text_add(&draft->text,
             "fimrc cost about %s more than the provider's own cache, which might have served %" PRIu64
             " more requests",
             time_words(report->cost_ns - report->saved_ns).s, draft->totals[TOTAL_FORGONE]);
    return report->cost_ns > report->saved_ns &&
           recommend(draft, "FIMRC_MODE", "off",
                     "That cache can send stale data and keeps freed memory pinned.");
}

static bool changing_keys(struct draft *draft)
{
    return misses_from(draft, MISS_OTHER_KEY, "asked for another key") &&
           conclude(draft, ". No setting helps: here a hit needs the program to use the same key again.");
}

static bool writable_keys(struct draft *draft)
{
    uint64_t keys = draft->totals[TOTAL_WRITABLE_KEYS];
    text_add(&draft->text,
             "%" PRIu64
             " remotely writable %s %soutlived %s close. If the program closes to cancel or revoke",
             keys, keys == 1 ? "key" : "keys", draft->options->mode == MODE_OBSERVE ? "would have " : "",
             keys == 1 ? "its" : "their");
    return keys &&
           recommend(draft, "FIMRC_REMOTE", "read", "Those regions are then registered anew each time.");
}

static bool nothing_to_gain(struct draft *draft)
{
    uint64_t requests = draft->totals[TOTAL_REQUESTS];
    uint64_t fresh = capped_sum(draft->misses[MISS_FIRST_USE], draft->bypasses[BYPASS_BACKOFF]);
    conclude(draft, "Nothing to gain: ");
    if (!requests)
        return conclude(draft, "the program registered no memory where fimrc could see it.");
    if (!draft->totals[TOTAL_HITS] && fresh >= requests)
        return conclude(draft, "fimrc saw no buffer registered twice.");
    return draft->figures->domain_count && !report_pins(draft->report) &&
           conclude(draft, "this provider pins no memory. The counts show what a NIC would be spared.");
}

/* Each writes its text and says whether it applies. */
static const struct {
    const char *id;
    bool (*write)(struct draft *draft);
} rules[] = {
    {"nothing_to_gain", nothing_to_gain},
    {"start_caching", start_caching},
    {"max_bytes", more_bytes},
    {"max_regions", more_regions},
    {"provider_limit", more_resources},
    {"too_large", too_large},
    {"min_size", too_small},
    {"idle_timeout", longer_timeout},
    {"keep_freed", keep_freed},
    {"cover_remote", cover_remote},
    {"keep_remote", keep_remote},
    {"keep_closed", keep_closed},
    {"shared_memory", shared_memory},
    {"cuda", cuda_memory},
    {"userfaultfd", unwatched},
    {"providers", all_providers},
    {"changing_keys", changing_keys},
    {"slower_than_provider", slower_than_provider},
    {"writable_keys", writable_keys},
};

bool advice_next(const struct report *report, size_t *cursor, struct advice *advice)
{
    const struct snapshot *figures = &report->figures;
    while (report->options.mode != MODE_OFF && *cursor < sizeof rules / sizeof *rules) {
        size_t rule = (*cursor)++;
        *advice = (struct advice){.id = rules[rule].id};
        struct draft draft = {report,
                              figures,
                              figures->totals,
                              figures->misses,
                              figures->bypasses,
                              &report->options,
                              advice,
                              text_over(advice->text, sizeof advice->text, ESCAPE_NONE)};
        if (rules[rule].write(&draft))
            return true;
    }
    return false;
}
