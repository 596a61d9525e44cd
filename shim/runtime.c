#include "shim/runtime.h"

#include "cache/change.h"
#include "hooks/hooks.h"
#include "shim/cuda.h"
#include "shim/domain.h"
#include "shim/log.h"
#include "shim/marks.h"
#include "shim/observe.h"
#include "shim/report/reporter.h"
#include "shim/report/sites.h"
#include "shim/stats.h"

#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>

static pthread_once_t options_once = PTHREAD_ONCE_INIT, start_once = PTHREAD_ONCE_INIT;
static atomic_bool started, silenced;

static void load_options(void)
{
    if (getauxval(AT_SECURE))
        options.mode = MODE_OFF;
    else
        options_load();
}

bool runtime_enabled(void)
{
    const int saved_errno = errno;
    pthread_once(&options_once, load_options);
    errno = saved_errno;
    return options.mode != MODE_OFF;
}

bool runtime_started(void)
{
    return started;
}

/* The reaper must not be inside a provider, or the child would inherit that provider's locks taken. */
static void before_fork(void)
{
    cache_ready();
    if (hooks_fork_is_unsafe() && !cache_reentered())
        cache_flush();
    cache_hold_reaper();
}

static void in_child(void)
{
    cache_after_fork();
    hooks_after_fork();
    marks_forked();
    reporter_forked();
    silenced = true;
}

static void reborn(void)
{
    hooks_forked();
    domains_forked();
    stats_forked();
    observe_forked();
    cuda_forked();
}

static struct hooks_config hooks_config_from_options(void)
{
    static const enum watcher_use watcher[] = {[BACKSTOP_TRY] = WATCHER_IF_POSSIBLE,
                                               [BACKSTOP_YES] = WATCHER_REQUIRED,
                                               [BACKSTOP_NO] = WATCHER_NEVER};
    static const enum parking parking[] = {
        [FREE_AUTO] = PARK_RECURRING, [FREE_DROP] = PARK_NEVER, [FREE_KEEP] = PARK_ALWAYS};

    return (struct hooks_config){
        .watcher = options.mode == MODE_OBSERVE ? WATCHER_NEVER : watcher[options.userfaultfd],
        .parking = parking[options.free_policy],
        .park_always_ns = options.idle_timeout_ns,
        .largest_parked = limits_max_bytes(),
        .shared_memory = options.shared_memory,
        .pretend = options.mode == MODE_OBSERVE,
    };
}

static uint64_t chores(uint64_t now_ns)
{
    return smaller(hooks_chores(now_ns), cuda_chores(now_ns));
}

static void start(void)
{
    const struct cache_config config = {
        .capacity = limits_capacity(),
        .idle_timeout_ns = options.idle_timeout_ns,
        .free_block = hooks_free_block,
        .chores = chores,
        .forked = reborn,
        .deserted = hooks_deserted,
    };

    if (!cache_start(&config) || pthread_atfork(before_fork, cache_resume_reaper, in_child) != 0) {
        log_line(LOG_LEVEL_WARN, "no memory for the region table, so nothing is cached");
        pthread_atfork(NULL, NULL, reporter_forked);
        return;
    }
    started = true;
    limits_start();

    const struct hooks_config hooks = hooks_config_from_options();
    hooks_arm(&hooks);
}

bool runtime_start(void)
{
    const int saved_errno = errno;

    hooks_init(); /* in case another library's constructor has come before ours */
    cache_count_thread();
    pthread_once(&start_once, start);
    if (started) {
        cache_ready();
        hooks_self_test();
    }
    if (options.sites)
        sites_start();
    reporter_start();
    errno = saved_errno;
    return started;
}

void runtime_resume(void)
{
    cache_ready();
    if (unlikely(peek(silenced)) && atomic_exchange(&silenced, false)) {
        cache_count_thread();
        reporter_start();
    }
}

__attribute__((constructor)) static void on_load(void)
{
    const int saved_errno = errno;
    hooks_init();
    cache_anchor();
    errno = saved_errno;
}

/* libfabric's destructor comes later and unloads the providers. Other threads may still be calling, so all
 * else stays. */
__attribute__((destructor)) static void on_unload(void)
{
    if (started && cache_alive())
        cache_hold_reaper();
    reporter_finish();
}
