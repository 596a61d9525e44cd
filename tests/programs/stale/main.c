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
 */
#include "tests/programs/stale/stale.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { MAX_WAYS = 256, MAX_DRIVERS = 8, STEP_LIMIT_S = 40, ATTEMPTS = 5 };

static const char *const verdict_words[VERDICTS] = {"ok",     "BROKEN",  "STALE",   "PINNED", "UNCACHED",
                                                    "MISSED", "skipped", "allowed", "HANG",   "CRASH"};

static struct way {
    const char *name;
    void (*run)(void);
    unsigned traits;
} ways[MAX_WAYS], *way;
static const struct driver *drivers[MAX_DRIVERS], *driver;
static int way_count, driver_count;

static long baseline_kib, cached_kib;
static void *naively_kept;
static char *reason; /* shared with the way's process */
enum { REASON_SIZE = 200 };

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
    snprintf(reason, REASON_SIZE, "%s", why);
    exit(verdict);
}

static bool transfer(char *buffer, char fill, int flags)
{
    alarm(STEP_LIMIT_S);
    if (!(flags & (NO_FILL | REGISTER_FIRST)))
        memset(buffer, fill, SIZE);
    void *region = naively_kept ? naively_kept : driver->hold(buffer, flags & SEND_ONLY);
    if (!region)
        conclude(way->traits & READ_ONLY && allowed("read_only") ? ALLOWED : BROKEN, "registration refused");
    if (flags & REGISTER_FIRST)
        memset(buffer, fill, SIZE);
    bool fresh = driver->carries(region, buffer);
    if (is_set("STALE_NAIVE") && fill != 'W')
        naively_kept = region;
    else
        driver->let_go(region);
    return fresh;
}

static void expect_pinned_at_most(long kib, const char *why)
{
    for (uint64_t deadline = now_ms() + PATIENCE_MS; driver->pinned_kib() - baseline_kib > kib; sleep_ms(1))
        if (now_ms() > deadline)
            conclude(PINNED, why);
}

char *first_use(char *buffer, int flags)
{
    unsigned exempt = UNCACHEABLE | (caches_shared_memory() ? 0 : SHARED);

    if (!transfer(buffer, 'A', flags))
        conclude(STALE, "the first transfer");
    cached_kib = driver->pinned_kib() - baseline_kib;
    if (cached_kib < (long)(SIZE / KIB) && !(way->traits & exempt) && !allowed("uncached"))
        conclude(UNCACHED, "nothing was kept after the first transfer");
    return buffer;
}

/* A pause would hide a watcher that is merely late, so both settings are needed. */
void released(void)
{
    bool unseen = (way->traits & AROUND_LIBC && allowed("unwatched")) ||
                  (way->traits & BY_FREE && allowed("hidden_free"));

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

/* Threads that start with the first registration would otherwise take the addresses that ways reuse. */
static void warm_up(void)
{
    char *scratch = map_anonymous(SIZE);

    baseline_kib = driver->pinned_kib();
    EXPECT(transfer(scratch, 'W', 0));
    EXPECT(mmap(scratch, SIZE, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) == scratch);
    expect_pinned_at_most(0, "after the warm-up");
}

static _Noreturn void run_way(void)
{
    if (way->traits & NO_ARRIVAL && allowed("unwatched"))
        conclude(ALLOWED, "only userfaultfd could see it");
    if (way->traits & TRUNCATES && caches_shared_memory())
        conclude(ALLOWED, "FIMRC_SHARED_MEMORY rules it out");
    alarm(STEP_LIMIT_S);
    driver->open();
    warm_up();
    way->run();
    expect_pinned_at_most(cached_kib > (long)(SIZE / KIB) ? cached_kib : (long)((SIZE + PAGE) / KIB),
                          "the old pages as well as the new");
    conclude(OK, "");
}

static enum verdict attempt(void)
{
    int status;

    *reason = '\0';
    pid_t child = fork();
    if (!child)
        run_way();
    EXPECT(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGALRM ? HANG : CRASH;
    if (WEXITSTATUS(status) == 77) /* the driver has said why it cannot run */
        _exit(77);
    return WEXITSTATUS(status) < VERDICTS ? WEXITSTATUS(status) : CRASH;
}

static bool is_acceptable(enum verdict verdict)
{
    if (verdict == SKIPPED || verdict == ALLOWED || (verdict == MISSED && allowed("other_heap")))
        return true;
    if (is_set("STALE_NAIVE"))
        return verdict == STALE || (verdict == OK && way->traits & SAME_PAGES);
    return verdict == OK;
}

static bool is_chosen(char **patterns)
{
    for (char **pattern = patterns; *pattern; pattern++)
        if (!fnmatch(*pattern, way->name, 0))
            return true;
    return !*patterns;
}

/* Faults go to stderr, so that a long list of successes does not bury them. */
int main(int argc, char **argv)
{
    int ran = 0, faults = 0;

    for (int i = 0; argc > 1 && i < driver_count; i++)
        driver = strcmp(drivers[i]->name, argv[1]) ? driver : drivers[i];
    if (!driver)
        fail_program("usage: stale DRIVER [PATTERN]...");
    if (!allowed("unwatched") && !is_set("STALE_NAIVE"))
        need_userfaultfd();
    if (driver->prepare)
        driver->prepare();
    reason = map_at(NULL, REASON_SIZE, MAP_SHARED | MAP_ANONYMOUS, -1);
    setvbuf(stdout, NULL, _IONBF, 0);
    for (way = ways; way < ways + way_count; way++) {
        if (!is_chosen(argv + 2))
            continue;
        enum verdict verdict = MISSED;
        for (int tries = allowed("other_heap") ? 1 : ATTEMPTS; verdict == MISSED && tries; tries--)
            verdict = attempt();
        fprintf(is_acceptable(verdict) ? stdout : stderr, "%s %s%s%s\n", way->name, verdict_words[verdict],
                *reason ? ": " : "", reason);
        faults += !is_acceptable(verdict);
        ran++;
    }
    EXPECT_THAT(ran, >, 0);
    return faults > 0;
}
