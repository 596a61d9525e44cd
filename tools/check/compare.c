#include "tools/check/compare.h"

#include "base/host.h"
#include "shim/config/quantity.h"
#include "tools/check/offer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static bool shows_progress(void)
{
    const char *terminal = getenv("TERM");

    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static void show_progress(enum side side, size_t number)
{
    if (!shows_progress())
        return;
    fprintf(stderr, ERASE_LINE "[%zu/%d] %s fimrc: %s", (size_t)side * CASE_COUNT + number + 1,
            SIDE_COUNT * CASE_COUNT, side == WITH_FIMRC ? "with" : "without", check_cases[number].words);
    fflush(stderr);
}

static void erase_progress(void)
{
    if (!shows_progress())
        return;
    fputs(ERASE_LINE, stderr);
    fflush(stderr);
}

/* Until the owner answers, whatever it says is a request for its peer. */
static struct message ask_owner(struct worker *owner, struct far_end *far_end, struct message request)
{
    struct message next = worker_ask(owner, &request);

    while (next.request != REQUEST_NONE) {
        const struct message answer = far_end_ask(far_end, &next);

        next = worker_ask(owner, &answer);
    }
    return next;
}

/* One owner runs case after case. After any trouble the next case gets a new one, so that it starts clean. */
static struct message run_case(struct worker *owner, struct far_end *far_end, struct result *result,
                               enum side side, size_t number)
{
    struct message request = message_request(REQUEST_RUN);

    if (!owner->pid) {
        worker_start(owner, WORKER_OWNER, far_end->settings, side == WITH_FIMRC ? result->library : NULL);

        const struct message opened = ask_owner(owner, far_end, message_request(REQUEST_OPEN));
        if (opened.outcome != OUTCOME_RIGHT) {
            worker_stop(owner);
            return opened;
        }
        result->opened = opened;
    }
    request.number = (uint32_t)number;

    const struct message answer = ask_owner(owner, far_end, request);
    if (check_cases[number].ends_owner || answer.outcome == OUTCOME_WRONG || answer.outcome == OUTCOME_BROKEN)
        worker_stop(owner);
    return answer;
}

/* Providers fail in many ways for want of locked memory, and rarely name it. */
static void explain_no_baseline(const struct result *result, struct text *why)
{
    const struct memlock memlock = host_memlock();
    const char *provider = result->opened.provider;

    if (*provider)
        text_add(why, "%s fails even without fimrc: ", provider);
    text_add(why, "%s", result->answers[CASE_REUSE][WITHOUT_FIMRC].text);
    if (!memlock.lifted && memlock.limit != UINT64_MAX && !uses_sockets(provider))
        text_add(why, " (the memlock limit is %s, which may be too low for an RDMA device)",
                 size_words(memlock.limit).s);
}

/* Sets the result's error if this answer shows that going on would prove nothing. */
static void look_for_error(const struct far_end *far_end, struct result *result, enum side side,
                           size_t number)
{
    const struct message *answer = &result->answers[number][side];
    struct text why = text_over(result->error, sizeof result->error, ESCAPE_NONE);

    if (far_end->loss != ARRIVAL_OK) {
        far_end_explain_loss(far_end, &why);
        return;
    }
    if (number != CASE_REUSE)
        return;
    if (side == WITHOUT_FIMRC && answer->outcome != OUTCOME_RIGHT)
        explain_no_baseline(result, &why);
    if (side == WITH_FIMRC && answer->outcome == OUTCOME_RIGHT && answer->requests == 0)
        text_add(&why, "%s did not attach to %s, so there is nothing to compare. Try 'fimrc doctor'",
                 result->library, result->opened.provider);
}

void compare_sides(struct far_end *far_end, struct result *result)
{
    struct worker owner = {0};

    for (enum side side = WITHOUT_FIMRC; side < SIDE_COUNT; side++) {
        for (size_t number = 0; number < CASE_COUNT && !*result->error; number++) {
            if (side == WITH_FIMRC && !result_has_baseline(result, number))
                continue;
            show_progress(side, number);
            result->answers[number][side] = run_case(&owner, far_end, result, side, number);
            look_for_error(far_end, result, side, number);
            if (result->answers[CASE_REUSE][side].outcome == OUTCOME_BROKEN)
                break; /* Every other case would fail or hang in the same way. */
        }
        worker_stop(&owner);
    }
    erase_progress();
}
