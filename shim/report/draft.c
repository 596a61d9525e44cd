#include "shim/report/draft.h"

/* A cause is worth advice only if the real registrations that it led to pass all three thresholds. */
enum {
    FEWEST_PER_PROCESS = 16,
    MOST_REAL_PER_CASE = 5,   /* They are at least a fifth of all real registrations. */
    MOST_HITS_PER_CASE = 100, /* Hits outnumber them at most a hundred times. */
};

struct draft draft_begin(const struct report *report, const char *id, struct advice *advice)
{
    *advice = (struct advice){.id = id};
    return (struct draft){
        .report = report,
        .advice = advice,
        .text = text_over(advice->text, sizeof advice->text, ESCAPE_NONE),
        .figures = &report->figures,
        .totals = report->figures.totals,
        .misses = report->figures.misses,
        .bypasses = report->figures.bypasses,
        .options = &report->options,
    };
}

bool draft_requests_matter(const struct draft *draft, uint64_t requests)
{
    const uint64_t real = capped_sum(draft->totals[TOTAL_MISSES], draft->totals[TOTAL_BYPASSES]);

    if (requests / draft->report->processes < FEWEST_PER_PROCESS)
        return false;
    return requests >= real / MOST_REAL_PER_CASE &&
           requests >= draft->totals[TOTAL_HITS] / MOST_HITS_PER_CASE;
}

/*
 * While fimrc backs off, it cannot tell why a request would have missed. Those requests are therefore shared
 * out among the reasons, in proportion to the misses that each had.
 */
bool draft_misses_matter(const struct draft *draft, enum miss_reason reason)
{
    const uint64_t misses = draft->misses[reason];
    const uint64_t backed_off = scaled(draft->bypasses[BYPASS_BACKOFF], misses, draft->totals[TOTAL_MISSES]);

    if (misses / draft->report->processes < FEWEST_PER_PROCESS)
        return false;
    return draft_requests_matter(draft, capped_sum(misses, backed_off));
}

void draft_cite_requests(struct draft *draft, uint64_t requests, const char *cause)
{
    const struct words share = share_words(requests, draft->totals[TOTAL_REQUESTS]);

    text_add(&draft->text, "%s of requests %s", share.s, cause);
}

void draft_cite_misses(struct draft *draft, enum miss_reason reason, const char *cause)
{
    const struct words share = share_words(draft->misses[reason], draft->totals[TOTAL_MISSES]);

    text_add(&draft->text, "%s of misses %s", share.s, cause);
}

void draft_recommend(struct draft *draft, const char *variable, const char *value, const char *cost)
{
    draft->advice->variable = variable;
    text_copy(draft->advice->value.s, sizeof draft->advice->value.s, value);
    text_add(&draft->text, ": set %s=%s. %s", variable, value, cost);
}
