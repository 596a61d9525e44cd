#include "shim/report/advice.h"

#include "base/clock.h"
#include "shim/report/draft.h"

#include <inttypes.h>

/* Rounds up to the next of 1, 2, 3, 4, 6, 8, 12, 16 and so on. */
static uint64_t round_figure(uint64_t least)
{
    uint64_t power = 1;

    while (power < least && power < UINT64_C(1) << 62)
        power *= 2;

    const uint64_t three_quarters = power / 4 * 3;
    if (power >= 4 && three_quarters >= least)
        return three_quarters;
    return power;
}

/* A limit with room for what was kept, for what was evicted and requested again, and for a quarter more. */
static uint64_t limit_needed(uint64_t limit, uint64_t refetched)
{
    return round_figure(scaled(capped_sum(limit, refetched), 5, 4));
}

static bool has_program_keys(const struct domain_row *domain)
{
    return domain->program_keys;
}

static bool could_cover(const struct domain_row *domain)
{
    return domain->cached && !domain->cover && !domain->program_keys;
}

enum eviction_cause { EVICTED_RARELY, EVICTED_BY_PROVIDER, EVICTED_BY_MAX_REGIONS, EVICTED_BY_MAX_BYTES };

/* Which limit is to blame for the misses that followed an eviction. */
static enum eviction_cause eviction_cause(const struct draft *draft)
{
    const uint64_t max_regions = draft->figures->max_regions;
    const uint64_t nearly_full = max_regions - max_regions / 8;

    if (!draft_misses_matter(draft, MISS_EVICTED))
        return EVICTED_RARELY;
    if (draft->totals[TOTAL_EXHAUSTIONS] > 0)
        return EVICTED_BY_PROVIDER;
    if (max_regions != OPTION_UNLIMITED && draft->totals[TOTAL_PEAK_IDLE_REGIONS] >= nearly_full)
        return EVICTED_BY_MAX_REGIONS;
    return EVICTED_BY_MAX_BYTES;
}

static void recommend_max_bytes(struct draft *draft, uint64_t bytes)
{
    const uint64_t memlock = draft->figures->memlock_limit;

    draft_recommend(draft, "FIMRC_MAX_BYTES", size_setting(bytes).s,
                    "That much may stay pinned in each process.");
    if (bytes > memlock / 2)
        text_add(&draft->text, " Raise the memlock limit too (ulimit -l), which is %s.",
                 size_words(memlock).s);
}

static bool more_bytes(struct draft *draft)
{
    const uint64_t limit = draft->figures->max_bytes;

    if (limit == OPTION_UNLIMITED || eviction_cause(draft) != EVICTED_BY_MAX_BYTES)
        return false;
    draft_cite_misses(draft, MISS_EVICTED, "followed an eviction");
    recommend_max_bytes(draft, limit_needed(limit, draft->totals[TOTAL_REFETCHED_BYTES]));
    return true;
}

static bool more_regions(struct draft *draft)
{
    const uint64_t regions =
        limit_needed(draft->figures->max_regions, draft->totals[TOTAL_REFETCHED_REGIONS]);

    if (eviction_cause(draft) != EVICTED_BY_MAX_REGIONS)
        return false;
    draft_cite_misses(draft, MISS_EVICTED, "followed an eviction");
    draft_recommend(draft, "FIMRC_MAX_REGIONS", count_words(regions).s,
                    "All ranks on a host draw on the device's one supply of regions.");
    return true;
}

static bool more_resources(struct draft *draft)
{
    const uint64_t memlock = draft->figures->memlock_limit;

    if (eviction_cause(draft) != EVICTED_BY_PROVIDER)
        return false;
    draft_cite_misses(draft, MISS_EVICTED, "followed an eviction, and the provider ran out of room");
    if (memlock != UINT64_MAX)
        text_add(&draft->text, ": raise the memlock limit (ulimit -l), which is %s.", size_words(memlock).s);
    else
        text_add(&draft->text,
                 ": no memlock limit applies, so run fewer ranks on each device, or raise its limit.");
    text_add(&draft->text, " More memory will stay pinned.");
    return true;
}

/* The limit of the largest size class that had a bypass. For the last class it is extrapolated. */
static uint64_t largest_bypass(const struct snapshot *figures)
{
    uint64_t largest = 0;

    if (figures->sizes[SIZE_CLASSES - 1].bypasses)
        return 4 * size_class_limit(SIZE_CLASSES - 2);
    for (size_t i = 0; i < SIZE_CLASSES - 1; i++)
        if (figures->sizes[i].bypasses)
            largest = size_class_limit(i);
    return largest;
}

static bool too_large(struct draft *draft)
{
    const uint64_t requests = draft->bypasses[BYPASS_TOO_LARGE];
    const uint64_t bytes = capped_sum(largest_bypass(draft->figures), draft->figures->max_bytes);

    if (!draft_requests_matter(draft, requests))
        return false;
    draft_cite_requests(draft, requests, "were larger than the whole cache");
    recommend_max_bytes(draft, round_figure(bytes));
    return true;
}

static bool too_small(struct draft *draft)
{
    const uint64_t requests = draft->bypasses[BYPASS_TOO_SMALL];

    if (!draft_requests_matter(draft, requests))
        return false;
    draft_cite_requests(draft, requests, "were below FIMRC_MIN_SIZE");
    draft_recommend(draft, "FIMRC_MIN_SIZE", "0", "Small buffers will take up regions too.");
    return true;
}

/* Suggests ten times the timeout, or the length of the run if that is less, since no pause can exceed it. */
static bool longer_timeout(struct draft *draft)
{
    const uint64_t tenfold_seconds = scaled(draft->options->idle_timeout_ns, 10, SECOND);
    uint64_t seconds = draft->report->elapsed_ns / SECOND + 1;

    if (tenfold_seconds > 0 && tenfold_seconds < seconds)
        seconds = tenfold_seconds;
    if (seconds > 60)
        seconds = (seconds + 59) / 60 * 60;

    const uint64_t timeout_ns = scaled(seconds, SECOND, 1);
    if (timeout_ns <= draft->options->idle_timeout_ns || !draft_misses_matter(draft, MISS_EXPIRED))
        return false;
    draft_cite_misses(draft, MISS_EXPIRED, "came after the idle timeout");
    draft_recommend(draft, "FIMRC_IDLE_TIMEOUT", time_setting(timeout_ns).s,
                    "Idle memory stays pinned, and closed keys stay valid, for that long.");
    return true;
}

static bool keep_freed(struct draft *draft)
{
    const enum free_policy policy = draft->options->free_policy;
    const bool sees_frees = draft->figures->layers[LAYER_ALLOCATOR].active;

    if (policy == FREE_KEEP || !sees_frees || !draft_misses_matter(draft, MISS_FREED))
        return false;
    draft_cite_misses(draft, MISS_FREED, "were for memory that had been freed and allocated again");
    if (policy == FREE_DROP && !draft->totals[TOTAL_WRITABLE_KEYS])
        draft_recommend(draft, "FIMRC_FREE", "auto", "A freed block may stay pinned for 250 ms.");
    else
        draft_recommend(
            draft, "FIMRC_FREE", "keep",
            "Freed blocks stay pinned until the idle timeout, and a peer with an old key can reach "
            "their next contents.");
    return true;
}

static bool cover_remote(struct draft *draft)
{
    const bool exact = draft->options->remote == REMOTE_AUTO || draft->options->remote == REMOTE_EXACT;

    if (!exact || !report_any_domain(draft->report, could_cover) ||
        !draft_misses_matter(draft, MISS_INEXACT_RANGE))
        return false;
    draft_cite_misses(draft, MISS_INEXACT_RANGE, "asked for remote rights on part of a cached region");
    draft_recommend(draft, "FIMRC_REMOTE", "cover",
                    "A peer's key may then reach beyond the range that it was given.");
    return true;
}

static bool keep_remote(struct draft *draft)
{
    const bool revoking = draft->options->remote == REMOTE_READ || draft->options->remote == REMOTE_OFF;
    /* In share mode every last close is real, whatever FIMRC_REMOTE says. */
    const uint64_t closed = draft->options->mode == MODE_SHARE ? 0 : draft->misses[MISS_CLOSED];
    const uint64_t requests = capped_sum(closed, draft->bypasses[BYPASS_REMOTE]);

    if (!revoking || !draft_requests_matter(draft, requests))
        return false;
    draft_cite_requests(draft, requests, "had remote rights, which FIMRC_REMOTE closes for real");
    draft_recommend(draft, "FIMRC_REMOTE", "exact",
                    "A key then outlives its close, unless a cancel, an error or a long hold revokes it.");
    return true;
}

static bool keep_closed(struct draft *draft)
{
    if (draft->options->mode != MODE_SHARE || !draft_misses_matter(draft, MISS_CLOSED))
        return false;
    draft_cite_misses(draft, MISS_CLOSED, "repeated a registration that had been closed");
    draft_recommend(draft, "FIMRC_MODE", "cache",
                    "A region then outlives its close, unless a cancel, an error or a long hold revokes it.");
    return true;
}

static bool shared_memory(struct draft *draft)
{
    const uint64_t requests = draft->bypasses[BYPASS_SHARED_MEMORY];

    if (draft->options->shared_memory || !draft_requests_matter(draft, requests))
        return false;
    draft_cite_requests(draft, requests, "were for shared or file memory");
    draft_recommend(draft, "FIMRC_SHARED_MEMORY", "yes",
                    "You vouch that nobody truncates those files or punches holes in them.");
    return true;
}

static bool cuda_memory(struct draft *draft)
{
    const uint64_t requests = draft->bypasses[BYPASS_CUDA_MEMORY];

    if (draft->options->cuda || !draft_requests_matter(draft, requests))
        return false;
    draft_cite_requests(draft, requests, "were for CUDA memory");
    draft_recommend(draft, "FIMRC_CUDA", "yes", "It is experimental, and every hit asks the driver.");
    return true;
}

static bool unwatched(struct draft *draft)
{
    const uint64_t requests = draft->bypasses[BYPASS_UNWATCHED];
    const bool watching = draft->figures->layers[LAYER_USERFAULTFD].active;

    if (watching || draft->options->userfaultfd == BACKSTOP_TRY || !draft_requests_matter(draft, requests))
        return false;
    draft_cite_requests(draft, requests, "were not cached for want of userfaultfd");
    if (draft->options->userfaultfd == BACKSTOP_NO)
        draft_recommend(draft, "FIMRC_USERFAULTFD", "try", "It takes a thread and a descriptor.");
    else
        draft_recommend(draft, "FIMRC_USERFAULTFD", "try",
                        "Memory released around libc may then go unseen; better still, allow userfaultfd.");
    return true;
}

static bool all_providers(struct draft *draft)
{
    uint64_t requests = 0;

    for (size_t i = 0; i < draft->figures->domain_count; i++) {
        const struct domain_row *domain = &draft->figures->domains[i];
        if (domain->pins && domain->refusal == REFUSAL_PROVIDERS_OPTION)
            requests = capped_sum(requests, domain->bypasses);
    }
    if (!draft_requests_matter(draft, requests))
        return false;
    draft_cite_requests(draft, requests, "went to a provider that FIMRC_PROVIDERS leaves out");
    draft_recommend(draft, "FIMRC_PROVIDERS", "auto", "Its idle registrations will stay pinned.");
    return true;
}

static bool start_caching(struct draft *draft)
{
    const struct report *report = draft->report;
    const uint64_t hits = draft->totals[TOTAL_HITS];

    if (draft->options->mode != MODE_OBSERVE || !report_pins(report) || report_has_own_cache(report))
        return false;
    if (report->saved_ns <= report->cost_ns || !draft_requests_matter(draft, hits))
        return false;
    draft_cite_requests(draft, hits, "would have been hits");
    draft_recommend(draft, "FIMRC_MODE", "cache", "");
    text_add(&draft->text, "About %s would stay pinned.", size_words(draft->totals[TOTAL_PEAK_IDLE_BYTES]).s);
    return true;
}

/* The risk comes first, since whoever reads only the start must not trade their data for speed. */
static bool slower_than_provider(struct draft *draft)
{
    const struct report *report = draft->report;
    const uint64_t lost_hits = draft->totals[TOTAL_FORGONE];
    const bool observing = draft->options->mode == MODE_OBSERVE;

    if (!report_has_own_cache(report) || !draft_requests_matter(draft, lost_hits))
        return false;
    if (!observing && report->cost_ns <= report->saved_ns)
        return false;
    text_add(&draft->text,
             "The provider's own cache can silently send wrong data once a buffer's pages are replaced, and "
             "it keeps "
             "freed memory pinned. To prevent that, fimrc %s %" PRIu64
             " registrations that it might have served",
             observing ? "would make" : "made", lost_hits);
    if (observing) {
        text_add(&draft->text, ".");
        return true;
    }
    text_add(&draft->text, ", in %s. Only if you accept that risk",
             time_words(draft->totals[TOTAL_FORGONE_NS]).s);
    draft_recommend(draft, "FIMRC_MODE", "off", "'fimrc check' shows what then goes wrong.");
    return true;
}

static bool changing_keys(struct draft *draft)
{
    const uint64_t requests = capped_sum(draft->misses[MISS_OTHER_KEY], draft->bypasses[BYPASS_NEW_KEY]);

    if (!draft_requests_matter(draft, requests))
        return false;
    draft_cite_requests(draft, requests, "asked for another key");
    text_add(&draft->text, ". No setting helps: here a hit needs the program to use the same key again.");
    return true;
}

/* The first release observed by the provider's own rules, and its saved reports show that by their keys. */
static bool predicts_network_card(const struct draft *draft)
{
    return draft->options->mode == MODE_OBSERVE && !report_any_domain(draft->report, has_program_keys);
}

static bool nothing_to_gain(struct draft *draft)
{
    const uint64_t requests = draft->totals[TOTAL_REQUESTS];
    const uint64_t unrepeated = capped_sum(draft->misses[MISS_FIRST_USE], draft->bypasses[BYPASS_BACKOFF]);
    const bool software = draft->figures->domain_count > 0 && !report_pins(draft->report);
    const char *why;

    /* A provider's own cache was in use, and fimrc kept it right. */
    if (draft->totals[TOTAL_SUBSCRIPTIONS] > 0 ||
        (requests == 0 && draft->totals[TOTAL_REFUSED_SUBSCRIPTIONS] > 0))
        return false;
    if (requests == 0)
        why = "the program registered no memory where fimrc could see it.";
    else if (draft->totals[TOTAL_HITS] == 0 && unrepeated >= requests)
        why = "fimrc saw no buffer registered twice.";
    else if (software && predicts_network_card(draft))
        why =
            "this provider pins no memory. The hit rate is that of a network card with no cache of its own.";
    else if (software)
        why = "this provider pins no memory. FIMRC_MODE=observe predicts the hit rate on a network card.";
    else
        return false;
    text_add(&draft->text, "Nothing to gain: %s", why);
    return true;
}

/* Each rule returns whether it applies, and if so has written its draft. Advice comes in this order. */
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
};

bool advice_next(const struct report *report, size_t *cursor, struct advice *advice)
{
    if (report->options.mode == MODE_OFF)
        return false;
    while (*cursor < COUNT_OF(rules)) {
        const size_t rule = (*cursor)++;
        struct draft draft = draft_begin(report, rules[rule].id, advice);
        if (rules[rule].write(&draft))
            return true;
    }
    return false;
}
