/*
 * Checks that a registration is never served, and never stays pinned, once its pages have been replaced.
 *
 * usage: stale DRIVER [PATTERN]...     runs the ways that match, or all, and prints a verdict for each
 *   STALE_SETTLE=1   waits for the old pages to be unpinned before the address is used again
 *   STALE_NAIVE=1    keeps the first registration itself, to show that each way does replace pages
 *   STALE_ALLOW      any of these words, each for a documented limit:
 *       unwatched    no userfaultfd: a call around libc goes unseen until a new mapping arrives
 *       read_only    the provider refuses read-only memory
 *       hidden_free  the allocator is ahead of fimrc, so a freed block may stay registered
 *       other_heap   the allocator is not glibc's, and may not hand the address out again
 *       uncached     nothing has to be cached
 *   TEST_NO_SKIPS=1  makes a fault of a skipped way, unless allowed_skips[] has it
 */
#include "tests/programs/stale/stale.h"

#include <fimrc.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { MAX_WAYS = 256, MAX_DRIVERS = 8, STEP_LIMIT_S = 40, ATTEMPTS = 5 };

static const char *const verdict_words[VERDICTS] = {"ok",     "BROKEN",  "STALE",   "PINNED", "UNCACHED",
                                                    "MISSED", "skipped", "allowed", "HANG",   "CRASH"};

/* No one machine runs every way, so these may be skipped even under TEST_NO_SKIPS=1. */
static const char *const allowed_skips[] = {
    /* Few hosts reserve huge pages. The emulated machine does, and runs these. */
    "munmap_hugetlb",
    "unaligned_hugetlb",
    "munmap_hugetlbfs_heap",
    /* These need Linux 6.13, which is newer than the emulated machine's kernel. */
    "madv_guard",
    "process_madvise",
};

static struct way {
    const char *name;
    void (*run)(void);
    unsigned traits;
} ways[MAX_WAYS];
static const struct driver *drivers[MAX_DRIVERS], *driver;
static int way_count, driver_count;

static long baseline_kib, cached_kib;
static void *naively_kept;
static char *last_buffer;
static char **patterns;

/* A child runs ways until one of them does not end well, and leaves here which one that was. */
static struct {
    struct way *way;
    char reason[200];
} * shared;

void add_way(const char *name, void (*run)(void), unsigned traits)
{
    EXPECT(way_count < MAX_WAYS);
    ways[way_count++] = (struct way){name, run, traits};
}

void add_driver(const struct driver *added)
{
    EXPECT(driver_count < MAX_DRIVERS);
    drivers[driver_count++] = added;
}

static bool allowed(const char *limit)
{
    const char *limits = getenv("STALE_ALLOW");

    return limits && strstr(limits, limit);
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value && !strcmp(value, "1");
}

static bool caches_shared_memory(void)
{
    return getenv("FIMRC_SHARED_MEMORY");
}

void conclude(enum verdict verdict, const char *why)
{
    snprintf(shared->reason, sizeof shared->reason, "%s", why);
    exit(verdict);
}

static bool transfer(char *buffer, char fill, int flags)
{
    alarm(STEP_LIMIT_S);
    last_buffer = buffer;
    if (!(flags & (NO_FILL | REGISTER_FIRST)))
        memset(buffer, fill, SIZE);
    void *region = naively_kept ? naively_kept : driver->hold(buffer, flags & SEND_ONLY);
    if (!region)
        conclude(shared->way->traits & READ_ONLY && allowed("read_only") ? ALLOWED : BROKEN,
                 "registration refused");
    if (flags & REGISTER_FIRST)
        memset(buffer, fill, SIZE);
    bool fresh = driver->carries(region, buffer);
    if (is_set("STALE_NAIVE"))
        naively_kept = region;
    else
        driver->let_go(region);
    return fresh;
}

static void expect_pinned_at_most(long kib, const char *why)
{
    /* The page with which the reaper makes a guarded cache unpin stays in that cache. */
    if (getenv("FIMRC_MONITOR"))
        kib += (long)(PAGE / KIB);
    for (uint64_t deadline = now_ms() + PATIENCE_MS; driver->pinned_kib() - baseline_kib > kib; sleep_ms(1))
        if (now_ms() > deadline)
            conclude(PINNED, why);
}

/* Says how much is pinned, and for which reasons fimrc has passed requests through in this process. */
static _Noreturn void conclude_uncached(void)
{
    static const char *const reasons[] = {"backoff",       "changing", "no_resources",   "read_only",
                                          "shared_memory", "stack",    "unknown_memory", "unwatched"};
    char why[sizeof shared->reason] = "", name[32];
    FILE *text = fmemopen(why, sizeof why - 1, "w");

    fprintf(text, "%ld KiB stayed pinned after the first transfer", cached_kib);
    for (size_t i = 0; i < sizeof reasons / sizeof *reasons; i++) {
        uint64_t count;

        snprintf(name, sizeof name, "bypasses.%s", reasons[i]);
        if (fimrc_counter(name, &count) == 0 && count > 0)
            fprintf(text, ", %s is %" PRIu64, name, count);
    }
    fclose(text);
    conclude(UNCACHED, why);
}

char *first_use(char *buffer, int flags)
{
    unsigned exempt = UNCACHEABLE | (caches_shared_memory() ? 0 : SHARED);

    /* A cache that fimrc guards admits a range only at its second use. */
    for (int turn = getenv("FIMRC_MONITOR") ? 2 : 1; turn > 0; turn--)
        if (!transfer(buffer, 'A', flags))
            conclude(STALE, "the first transfer");
    cached_kib = driver->pinned_kib() - baseline_kib;
    if (cached_kib < (long)(SIZE / KIB) && !(shared->way->traits & exempt) && !allowed("uncached"))
        conclude_uncached();
    return buffer;
}

/* A pause would hide a watcher that is merely late, so both settings are needed. */
void released(void)
{
    bool unseen = (shared->way->traits & AROUND_LIBC && allowed("unwatched")) ||
                  (shared->way->traits & BY_FREE && allowed("hidden_free"));

    if (is_set("STALE_SETTLE") && !unseen)
        expect_pinned_at_most(0, "after its pages were given back");
}

void second_use(char *buffer, int flags)
{
    if (!transfer(buffer, 'B', flags))
        conclude(STALE, "the transfer carried the old bytes");
}

void must_be_refused(char *buffer)
{
    if (naively_kept || driver->hold(buffer, false))
        conclude(STALE, "a registration was served that the provider would refuse");
}

/* Has the reaper close one entry. The hit keeps fimrc from backing off after many ways. */
static void warm_up(void)
{
    char *scratch = map_anonymous(SIZE);

    for (int turn = 0; turn < 2; turn++)
        driver->let_go(driver->hold(scratch, false));
    EXPECT(mmap(scratch, SIZE, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) == scratch);
    expect_pinned_at_most(0, "after the warm-up");
}

/* The kernel refuses this advice, but fimrc has by then taken it for a discard. */
static void drop_last_buffer(void)
{
    syscall(SYS_madvise, page_above(last_buffer), PAGE, -1);
}

static void run_way(void)
{
    alarm(STEP_LIMIT_S);
    warm_up();
    shared->way->run();
    expect_pinned_at_most(cached_kib > (long)(SIZE / KIB) ? cached_kib : (long)((SIZE + PAGE) / KIB),
                          "the old pages as well as the new");
}

static bool provider_would_cache(void)
{
    const char *provider = getenv("FI_PROVIDER");

    return getenv("FIMRC_MONITOR") ||
           (provider && !strcmp(provider, "verbs") && !getenv("FI_MR_CACHE_MAX_COUNT"));
}

static const char *why_exempt(const struct way *way)
{
    if (way->traits & NO_ARRIVAL && allowed("unwatched"))
        return "only userfaultfd could see it";
    if (provider_would_cache() &&
        (!fnmatch("mprotect_*", way->name, 0) || !strcmp(way->name, "pkey_mprotect")))
        return "its pages stay, and the provider's own cache goes on serving them without fimrc";
    return way->traits & TRUNCATES && caches_shared_memory() ? "FIMRC_SHARED_MEMORY rules it out" : NULL;
}

static bool is_chosen(const struct way *way)
{
    for (char **pattern = patterns; *pattern; pattern++)
        if (!fnmatch(*pattern, way->name, 0))
            return true;
    return !*patterns;
}

static struct way *first_chosen_from(struct way *way)
{
    while (way < ways + way_count && !is_chosen(way))
        way++;
    return way < ways + way_count ? way : NULL;
}

/* A renamed way would otherwise drop out of a suite's sample unseen. */
static void expect_a_way_to_match(const char *pattern)
{
    for (int i = 0; i < way_count; i++)
        if (!fnmatch(pattern, ways[i].name, 0))
            return;
    FAIL("no way matches %s", pattern);
}

static bool shares_a_process(const struct way *way)
{
    return way && !(way->traits & (BY_FREE | ALONE)) && !is_set("STALE_NAIVE");
}

/* Opening a driver takes far longer than a way does. */
static _Noreturn void run_ways(void)
{
    alarm(STEP_LIMIT_S);
    driver->open();
    baseline_kib = driver->pinned_kib();
    /*
     * The stacks of fimrc's threads, and the malloc arena that the reaper maps as its first close ends, would
     * take addresses that ways reuse. That close is surely over once the first way's warm-up has seen
     * another.
     */
    warm_up();
    for (;;) {
        const char *exemption = why_exempt(shared->way);
        struct way *next = first_chosen_from(shared->way + 1);

        if (!exemption)
            run_way();
        if (!shares_a_process(shared->way) || !shares_a_process(next))
            conclude(exemption ? ALLOWED : OK, exemption ? exemption : "");
        printf("%s %s\n", shared->way->name, verdict_words[exemption ? ALLOWED : OK]);
        if (!exemption)
            drop_last_buffer();
        shared->way = next;
    }
}

static enum verdict attempt(void)
{
    int status;

    *shared->reason = '\0';
    pid_t child = fork();
    if (!child)
        run_ways();
    EXPECT(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGALRM ? HANG : CRASH;
    if (WEXITSTATUS(status) == 77) /* the driver has said why it cannot run */
        _exit(77);
    return WEXITSTATUS(status) < VERDICTS ? WEXITSTATUS(status) : CRASH;
}

/*
 * A way that did not get its address back has tested nothing, so it is tried again and the retry is noted.
 * A verdict on fimrc is never retried. That includes UNCACHED, although a starved machine can cause it: a
 * miss waits only 200 ms for the watcher, whose late event for the address's previous mapping then ends the
 * entry.
 */
static enum verdict attempt_until_the_address_is_reused(void)
{
    for (int attempts = 1;; attempts++) {
        const struct way *first = shared->way;
        const enum verdict verdict = attempt();

        if (shared->way != first)
            attempts = 1;
        if (verdict != MISSED || allowed("other_heap") || attempts == ATTEMPTS)
            return verdict;
        note_program("%s retried, since attempt %d did not get its address back: %s", shared->way->name,
                     attempts, shared->reason);
    }
}

static bool may_be_skipped(const struct way *way)
{
    for (size_t i = 0; i < sizeof allowed_skips / sizeof *allowed_skips; i++)
        if (strcmp(allowed_skips[i], way->name) == 0)
            return true;
    return !is_set("TEST_NO_SKIPS");
}

static bool is_acceptable(enum verdict verdict)
{
    if (verdict == SKIPPED)
        return may_be_skipped(shared->way);
    if (verdict == ALLOWED || (verdict == MISSED && allowed("other_heap")))
        return true;
    if (is_set("STALE_NAIVE"))
        return verdict == STALE || (verdict == OK && shared->way->traits & SAME_PAGES);
    return verdict == OK;
}

/* Faults go to stderr, so that a long list of successes does not bury them. */
int main(int argc, char **argv)
{
    int faults = 0;

    for (int i = 0; argc > 1 && i < driver_count; i++)
        driver = strcmp(drivers[i]->name, argv[1]) ? driver : drivers[i];
    patterns = argv + 2;
    EXPECT_MSG(driver, "usage: stale DRIVER [PATTERN]...");
    for (char **pattern = patterns; *pattern; pattern++)
        expect_a_way_to_match(*pattern);
    if (!allowed("unwatched") && !is_set("STALE_NAIVE"))
        need_userfaultfd();
    if (driver->prepare)
        driver->prepare();
    shared = (void *)map_at(NULL, sizeof *shared, MAP_SHARED | MAP_ANONYMOUS, -1);
    setvbuf(stdout, NULL, _IONBF, 0);
    for (shared->way = first_chosen_from(ways); shared->way;
         shared->way = first_chosen_from(shared->way + 1)) {
        enum verdict verdict = attempt_until_the_address_is_reused();

        fprintf(is_acceptable(verdict) ? stdout : stderr, "%s %s%s%s\n", shared->way->name,
                verdict_words[verdict], *shared->reason ? ": " : "", shared->reason);
        if (verdict == SKIPPED)
            note_program("%s skipped: %s", shared->way->name, shared->reason);
        faults += !is_acceptable(verdict);
    }
    return faults > 0;
}
