#include "shim/config/option_table.h"

#include "base/integer.h"

#include <string.h>

#define OPTION(suffix, field, type, value)                                                                   \
    .name = "FIMRC_" suffix, .kind = KIND_##type, .offset = offsetof(struct options, field), .standard = value
#define SWITCH(suffix, field, value) OPTION(suffix, field, SWITCH, value), .allowed = "yes or no"

const struct option_row option_table[] = {
    {OPTION("MODE", mode, CHOICE, "cache"), .fallback = "off",
     .choices = {"cache", "share", "observe", "off"}, .allowed = "cache, share, observe or off",
     .meaning = "cache: keep a closed registration for its next use. share: concurrent holders share one, "
                "and the last close is real. observe: change no call, and report what caching would save."},
    {OPTION("MAX_BYTES", max_bytes, SIZE_LIMIT, "auto"),
     .allowed = "auto, unlimited or a size such as 512M or 3G",
     .meaning =
         "Idle bytes kept pinned, over all domains. auto: the process's share of RAM, and at most "
         "half of a memlock limit that applies. With auto, regions that serve a part of their range take at "
         "most 128 MiB, and none does under such a limit or after a fork. Where only the program may close a "
         "region, "
         "auto is at most 16 MiB."},
    {OPTION("MAX_REGIONS", max_regions, COUNT_LIMIT, "auto"),
     .allowed = "auto, unlimited or a count such as 4096",
     .meaning = "Idle registrations kept. auto: 16384, or fewer to leave the host's other ranks their share "
                "of the device's limit."},
    {OPTION("MIN_SIZE", min_size, SIZE, "0"), .allowed = "a size such as 0 or 64K",
     .meaning = "Smaller requests go straight to the provider."},
    {OPTION("IDLE_TIMEOUT", idle_timeout_ns, TIMEOUT, "10s"),
     .allowed = "never or a time such as 500ms, 10s or 2min",
     .meaning = "A registration unused for this long is closed. Unless you set this, one that libfabric's "
                "own cache on verbs would have kept stays, if the program has had no remote key to it."},
    {OPTION("REMOTE", remote, CHOICE, "auto"), .fallback = "off",
     .choices = {"auto", "cover", "exact", "read", "off"}, .allowed = "auto, cover, exact, read or off",
     .meaning = "What may serve a request with remote rights. cover: a larger region, or one with more "
                "rights. exact: only the same range and rights. read: as exact, but closing a remotely "
                "writable region is real. off: closing any remote region is real. auto: cover where the "
                "provider's own cache was on, else exact. With any of them a cancel, an error, an endpoint's "
                "close or a long hold revokes the keys."},
    {OPTION("REVOKE_AFTER", revoke_after_ns, TIMEOUT, "1s"), .allowed = "never or a time such as 200ms or 5s",
     .meaning = "A region with remote rights that has been held this long, with no new request for it, "
                "serves no more requests, and its last close is real. A costly region gets 100 times the "
                "time of its registration, if that is longer."},
    {OPTION("FREE", free_policy, CHOICE, "auto"), .choices = {"auto", "drop", "keep"},
     .allowed = "auto, drop or keep",
     .meaning = "Whether a freed block may wait, still registered, for the next allocation that it fits. "
                "auto: once that has proved to recur, for 250 ms, and only with local rights, under "
                "cover or under rxm's own keys. drop: never. keep: any block, until the idle timeout, so "
                "peers can reach its next "
                "contents."},
    {SWITCH("WIDEN", widen, "yes"),
     .meaning = "A miss with local rights, or under cover, may register more of its malloc block."},
    {OPTION("USERFAULTFD", userfaultfd, CHOICE, "try"), .choices = {"try", "yes", "no"},
     .allowed = "try, yes or no",
     .meaning = "The watcher that sees memory released around libc. try: use it where the kernel allows. "
                "yes: cache nothing that pins without it."},
    {SWITCH("VERIFY", verify, "no"),
     .meaning = "Ask the kernel on every hit whether the pages are still the same."},
    {SWITCH("SHARED_MEMORY", shared_memory, "no"),
     .meaning = "Cache shared and file mappings, on your word that nobody truncates them or punches holes "
                "in them."},
    {OPTION("PROVIDERS", providers, PROVIDERS, "auto"),
     .allowed = "auto, a list such as verbs,efa or a list to leave out such as ^tcp,shm",
     .meaning = "The providers on which to cache."},
    {OPTION("MONITOR", monitor, CHOICE, "auto"), .choices = {"auto", "yes", "no"},
     .allowed = "auto, yes or no",
     .meaning = "Whether fimrc becomes the memory monitor of the caches inside providers. auto: only where "
                "userfaultfd works and FIMRC_PROVIDERS leaves out none of verbs, efa and cxi. yes: without "
                "those two conditions."},
    {SWITCH("VERBS", verbs, "no"), .meaning = "Cache a program's direct calls to libibverbs."},
    {SWITCH("CUDA", cuda, "no"), .meaning = "Cache CUDA memory. Experimental."},
    {OPTION("STATS", stats, DESTINATION, "off"),
     .allowed = "off, stderr or a path, which may hold %h, %p, %r, %e and %%",
     .meaning = "Where the report goes at exit. %h, %p, %r and %e stand for host, pid, rank and program. A "
                "path that ends in .json gets JSON, and a folder gets one JSON file a process. preload.env "
                "and fimrc run make stderr the default."},
    {OPTION("STATS_INTERVAL", stats_interval_ns, INTERVAL, "never"),
     .allowed = "never or a time of 10ms or more, such as 30s or 5min",
     .meaning = "Also report this often, for a process that does not exit."},
    {OPTION("STATS_SIGNAL", stats_signal, SIGNAL, "none"),
     .allowed = "none, USR1, USR2, HUP, URG, WINCH or RTMIN+n", .meaning = "Also report on this signal."},
    {SWITCH("SITES", sites, "no"), .meaning = "Name the call sites behind the most misses. Needs libunwind."},
    {OPTION("LOG", log, CHOICE, "warn"), .choices = {"error", "warn", "info", "debug"},
     .allowed = "error, warn, info or debug", .meaning = "How much fimrc says on stderr."},
};
_Static_assert(COUNT_OF(option_table) == OPTION_COUNT, "OPTION_COUNT counts the rows");

const struct option_row *option_named(const char *name)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (strcmp(name, option_table[i].name) == 0)
            return &option_table[i];
    return NULL;
}

enum { LONGEST_NAME = 40 };

static bool same_but_for_case(char one, char other)
{
    enum { CASE_BIT = 0x20 };

    return (one | CASE_BIT) == (other | CASE_BIT);
}

/*
 * A weighted Levenshtein distance, of whose matrix `cost` holds one row. A letter left out costs less than a
 * wrong or extra one, so that FIMRC_TIMEOUT finds FIMRC_IDLE_TIMEOUT.
 */
static unsigned edit_cost(const char *typed, size_t length, const char *known)
{
    enum { LEFT_OUT = 1, WRONG = 3 };
    uint8_t cost[LONGEST_NAME + 1];

    for (size_t i = 0; i <= length; i++)
        cost[i] = (uint8_t)(i * WRONG);
    for (; *known; known++) {
        unsigned diagonal = cost[0];
        cost[0] = (uint8_t)(cost[0] + LEFT_OUT);
        for (size_t i = 1; i <= length; i++) {
            const unsigned if_paired = same_but_for_case(typed[i - 1], *known) ? diagonal : diagonal + WRONG;
            const unsigned if_left_out = cost[i] + (unsigned)LEFT_OUT;
            const unsigned if_extra = cost[i - 1] + (unsigned)WRONG;
            diagonal = cost[i];
            cost[i] = (uint8_t)min_u64(if_paired, min_u64(if_left_out, if_extra));
        }
    }
    return cost[length];
}

const struct option_row *option_nearest(const char *name, size_t length)
{
    const struct option_row *nearest = option_table;
    length = min_u64(length, LONGEST_NAME);
    for (size_t i = 1; i < OPTION_COUNT; i++)
        if (edit_cost(name, length, option_table[i].name) < edit_cost(name, length, nearest->name))
            nearest = &option_table[i];
    return nearest;
}
