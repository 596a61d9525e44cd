#include "shim/ofi/monitor.h"

#include "base/fork.h"
#include "base/syscall.h"
#include "cache/start.h"
#include "hooks/watch/watcher.h"
#include "shim/config/options.h"
#include "shim/core/libraries.h"
#include "shim/core/runtime.h"
#include "shim/ofi/import.h"
#include "shim/ofi/subscribe.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const char undecided[] = "no domain that could use it has been opened";
static const char too_late[] = "another monitor was in use already";

/* Why we stand aside. It is NULL once we have decided to be the monitor. */
static INHERITED _Atomic(const char *) decision = undecided;

static void *symbol_in(const struct domain_facts *facts, const char *name)
{
    void *found = facts->library ? dlsym(facts->library, name) : NULL;

    dlerror();
    return found;
}

/* libfabric is asked, because the setting may come from its configuration file. */
static const char *named_monitor(const struct domain_facts *facts)
{
    int (*get)(void *provider, const char *name, void *value) = symbol_in(facts, "fi_param_get");
    const char *name = "";

    if (get)
        get(NULL, "mr_cache_monitor", (void *)&name);
    return name;
}

static const char *refusal_by_options(void)
{
    if (options.mode == MODE_OBSERVE)
        return "FIMRC_MODE=observe";
    if (options.monitor == MONITOR_NO)
        return "FIMRC_MONITOR=no";
    if (options.monitor == MONITOR_AUTO && !provider_all_guardable(options_allow_provider))
        return "FIMRC_PROVIDERS leaves out a provider that has a cache; FIMRC_MONITOR=yes overrides that";
    return NULL;
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/*
 * From 2.4 a build that has kdreg2 prefers it, and runs with no cache where its device is missing. Only the
 * device's name in the library shows such a build.
 */
static bool may_choose_kdreg2(const struct domain_facts *facts)
{
    static const char device[] = "/dev/kdreg2";

    if (exists(device))
        return true;
    return facts->libfabric_version >= FI_VERSION(2, 4) &&
           library_has_text(symbol_in(facts, "fi_open"), device);
}

/* Before 2.0 libfabric asks for a userfaultfd that needs a privilege, and has no cache if that fails. */
static bool would_lack_userfaultfd(const struct domain_facts *facts)
{
    if (facts->libfabric_version >= FI_VERSION(2, 0))
        return false;

    const long fd = SYS(userfaultfd, O_CLOEXEC);
    if (fd >= 0)
        SYS(close, fd);
    return fd < 0;
}

/* An import must not switch on a cache that would be off, since its regions have every right. */
static const char *refusal_by_choice_of_monitor(const struct domain_facts *facts)
{
    const char *named = named_monitor(facts);

    if (strcmp(named, "disabled") == 0)
        return "FI_MR_CACHE_MONITOR=disabled";
    if (strcmp(named, "userfaultfd") == 0 || strcmp(named, "uffd") == 0)
        return would_lack_userfaultfd(facts) ? "libfabric may not have the userfaultfd that was named" : NULL;
    if (strcmp(named, "kdreg2") == 0 || (strcmp(named, "memhooks") != 0 && may_choose_kdreg2(facts)))
        return "libfabric may use kdreg2, which watches from the kernel";
    return NULL;
}

/* Such a domain may be opened later than this one, so its device is reason enough. */
static const char *refusal_by_provider(const struct domain_facts *facts)
{
    const bool has_cxi = strcmp(facts->rule->name, "cxi") == 0 || exists("/dev/cxi0");

    if (facts->rule->monitor == MONITOR_UNSAFE || exists("/dev/hfi1_0"))
        return "opx's cache would not be safe with fimrc's monitor";
    /* Its misses do not pass through libibverbs, where shim/ofi/provider_miss.h would see them. */
    if (has_cxi && facts->libfabric_version >= FI_VERSION(2, 6))
        return "from libfabric 2.6 cxi's cache is not safe to call from fimrc's thread";
    return NULL;
}

static const char *decide(const struct domain_facts *facts)
{
    const char *refusal = refusal_by_options();

    if (!refusal)
        refusal = refusal_by_choice_of_monitor(facts);
    if (!refusal)
        refusal = refusal_by_provider(facts);
    if (refusal)
        return refusal;
    /* 1.13 was the first release to import a monitor, and could deadlock with one. */
    if (!symbol_in(facts, "fi_open") || facts->libfabric_version < FI_VERSION(1, 14))
        return "this libfabric is older than 1.14, or is linked statically";
    if (!cache_is_started() || !subscribe_start())
        return "no memory for the region table";
    if (options.monitor == MONITOR_AUTO && (!watcher_start() || watcher_was_lost()))
        return "without userfaultfd fimrc would see less than libfabric's monitor";
    return NULL;
}

void monitor_prepare(const struct domain_facts *facts)
{
    const int saved_errno = errno;
    const char *expected = undecided;

    if (facts->rule->monitor == MONITOR_UNUSED)
        return;
    runtime_start();
    /* Threads that open their first domains together may each decide, and then the first one's word holds. */
    if (decision == undecided)
        atomic_compare_exchange_strong(&decision, &expected, decide(facts));

    open_function *const libfabric = decision ? NULL : symbol_in(facts, "fi_open");
    if (libfabric)
        import_take_over(libfabric, subscribe_start());
    errno = saved_errno;
}

const char *monitor_refusal(const struct domain_facts *facts)
{
    const char *const refusal = decision;

    if (refusal)
        return refusal;
    return import_is_in_use(symbol_in(facts, "fi_open")) ? NULL : too_late;
}
