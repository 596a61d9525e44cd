#include "shim/core/runtime.h"

#include "base/fork.h"
#include "base/program_threads.h"
#include "base/service.h"
#include "base/side_heap.h"
#include "cache/cache.h"
#include "hooks/malloc/discard.h"
#include "hooks/malloc/park.h"
#include "hooks/malloc/start.h"
#include "hooks/mmap/page_marks.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/checkers.h"
#include "hooks/watch/next.h"
#include "hooks/watch/selftest.h"
#include "shim/config/options.h"
#include "shim/core/libraries.h"
#include "shim/core/limits.h"
#include "shim/core/memory.h"
#include "shim/core/revoke.h"
#include "shim/core/sites.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

static INHERITED pthread_once_t options_once = PTHREAD_ONCE_INIT;
static INHERITED pthread_once_t start_once = PTHREAD_ONCE_INIT;
static INHERITED void (*_Atomic use_listener)(void);
static INHERITED uint64_t (*_Atomic added_chore)(uint64_t now_ns);
static PER_PROCESS atomic_bool in_use;

/* These tools would report fimrc's threads as faults of the program, so only FIMRC_MODE keeps it on. */
static void stand_aside_for(const char *tool)
{
    if (options.mode == MODE_OFF || getenv("FIMRC_MODE"))
        return;
    options.mode = MODE_OFF;

    const bool report_expected = strcmp(options.stats, "off") != 0;
    log_line(report_expected ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
             "off under %s, so there is no cache and no report; FIMRC_MODE=cache overrides that", tool);
}

static void load_options(void)
{
    if (getauxval(AT_SECURE))
        options.mode = MODE_OFF;
    else
        options_load();
    if (checker_is_valgrind())
        stand_aside_for("Valgrind");
    else if (checker_is_thread_sanitizer())
        stand_aside_for("ThreadSanitizer");
    else if (checker_is_mcheck() || checker_floods_new_blocks())
        stand_aside_for("mcheck");
}

bool runtime_enabled(void)
{
    const int saved_errno = errno;

    pthread_once(&options_once, load_options);
    errno = saved_errno;
    return options.mode != MODE_OFF && !services_are_banned();
}

/* It is set in the forking thread, between the two handlers. */
static __thread bool paused_for_fork;

/* From Linux 5.12 a child gets its own copy of every pinned page, where it would otherwise share them. */
static void unpin_for_fork(void)
{
    park_release_all();
    if (fork_endangers_pins())
        cache_flush();
    else
        cache_flush_pins();
}

/* The reaper must not be inside a provider, or the child would find that provider's locks taken. */
static void before_fork(void)
{
    paused_for_fork = cache_is_started();
    if (!paused_for_fork)
        return;
    cache_reinit_after_fork();
    cache_hold_off_pins(); /* Other threads and older handlers may still register. */
    if (!cache_reentered())
        unpin_for_fork();
    cache_pause_reaper_for_fork();
}

static void after_fork_in_parent(void)
{
    if (!paused_for_fork)
        return;
    cache_resume_reaper_after_fork();
    cache_allow_pins();
}

/*
 * Such an allocator's own operator new could not get a parked block, and the block's heap might be destroyed.
 * What a provider's cache would keep then outlives the free instead.
 */
static bool allocator_rules_out_parking(void)
{
    return next_allocator.is_known_replacement && options.free_policy == FREE_AUTO;
}

static struct hooks_config hooks_config_from_options(void)
{
    static const enum watcher_use watcher[] = {
        [BACKSTOP_TRY] = WATCHER_IF_POSSIBLE,
        [BACKSTOP_YES] = WATCHER_REQUIRED,
        [BACKSTOP_NO] = WATCHER_NEVER,
    };
    static const enum parking parking[] = {
        [FREE_AUTO] = PARK_RECURRING,
        [FREE_DROP] = PARK_NEVER,
        [FREE_KEEP] = PARK_ALWAYS,
    };
    struct hooks_config config = {
        .watcher = watcher[options.userfaultfd],
        .parking = allocator_rules_out_parking() ? PARK_NEVER : parking[options.free_policy],
        .park_always_ns = options.idle_timeout_ns,
        .largest_parked = limits_parked_bytes(),
        .trouble_seen = trouble_ever_seen,
        .pins_unlimited = options.max_bytes == OPTION_UNLIMITED,
        .shared_memory = options.shared_memory,
    };

    if (options.mode == MODE_OBSERVE) {
        config.observe = true;
        config.watcher = WATCHER_NEVER;
    }
    return config;
}

void runtime_set_chore(uint64_t (*chore)(uint64_t now_ns))
{
    added_chore = chore;
}

static uint64_t chores(uint64_t now_ns)
{
    const uint64_t due_ns = min_u64(park_expire(now_ns), memory_chores(now_ns));

    return added_chore ? min_u64(due_ns, added_chore(now_ns)) : due_ns;
}

extern void *tc_malloc(size_t size) __attribute__((weak));

/* It maps and discards under a lock that a close may need. Inside the executable its calls cannot be told
 * apart. */
static void never_hold_up_tcmalloc(void)
{
    if (!tc_malloc)
        return;

    const struct range code = library_extent(tc_malloc);
    if (!range_contains(code, getauxval(AT_PHDR)))
        reclaim_add_provider(code);
}

static void start(void)
{
    const struct cache_config config = {
        .capacity = limits_capacity(),
        .idle_timeout_ns = options.idle_timeout_ns,
        .expires_all = options.idle_timeout_is_chosen,
        .outlives_free = allocator_rules_out_parking(),
        .long_hold_ns = options.revoke_after_ns,
        .free_block = block_free,
        .chores = chores,
        .parts_may_pin = limits_parts_may_pin,
    };

    if (pthread_atfork(before_fork, after_fork_in_parent, NULL) != 0 || !cache_start(&config)) {
        log_line(LOG_LEVEL_WARN, "no memory for the region table, so nothing is cached");
        return;
    }
    limits_start();
    never_hold_up_tcmalloc();

    const struct hooks_config hooks = hooks_config_from_options();
    hooks_arm(&hooks);
    if (hooks_may_use_side_heap())
        side_heap_start(library_extent(gnu_get_libc_version()));
}

static void announce_use(void)
{
    in_use = true;

    void (*const listener)(void) = use_listener;
    if (listener)
        listener();
}

void runtime_notify_on_use(void (*listener)(void))
{
    use_listener = listener;
    if (in_use)
        listener();
}

void runtime_start(void)
{
    const int saved_errno = errno;

    hooks_init(); /* Another library's constructor may have come before ours. */
    program_threads_add_self();
    pthread_once(&start_once, start);
    if (cache_is_started()) {
        cache_reinit_after_fork();
        selftest_run();
    }
    if (options.sites)
        sites_start();
    announce_use();
    errno = saved_errno;
}

void runtime_resume_after_fork(void)
{
    if (!cache_is_started())
        return;
    cache_reinit_after_fork();
    if (likely(load_relaxed(in_use)))
        return;
    program_threads_add_self();
    announce_use();
}
