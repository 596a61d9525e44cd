#include "hooks/mmap/sandbox.h"

#include "base/program_threads.h"
#include "base/service.h"
#include "base/syscall.h"
#include "hooks/mmap/seccomp_filter.h"
#include "hooks/watch/next.h"

#include <errno.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

/* libc's prctl is variadic, but on both architectures variadic integers are passed as named ones are. */
EXPORT int prctl(int option, long first, long second, long third, long fourth);

static void retire(void)
{
    const int saved_errno = errno;

    /* A child of vfork shares our memory, and its filter will not apply to its parent. */
    if (SYS(getpid, 0) != fork_process_id())
        return;
    services_ban();
    program_threads_stop_services();
    errno = saved_errno;
}

/* A call with no filter only asks what the kernel supports. */
static void note_filter(const struct sock_fprog *filter)
{
    if (filter && filter->filter && !services_are_banned() && !seccomp_filter_is_harmless(filter))
        retire();
}

/* The flags of a strict call that only asks whether the kernel has seccomp() are not 0. */
void sandbox_note_call(long number, long first, long second, long third)
{
    long mode = SECCOMP_MODE_DISABLED;

    if (number == SYS_prctl && (int)first == PR_SET_SECCOMP)
        mode = second;
    else if (number == SYS_seccomp && (int)first == SECCOMP_SET_MODE_FILTER)
        mode = SECCOMP_MODE_FILTER;
    else if (number == SYS_seccomp && (int)first == SECCOMP_SET_MODE_STRICT && (int)second == 0)
        mode = SECCOMP_MODE_STRICT;

    if (mode == SECCOMP_MODE_FILTER)
        note_filter((const struct sock_fprog *)third);
    else if (mode == SECCOMP_MODE_STRICT)
        retire();
}

int prctl(int option, long first, long second, long third, long fourth)
{
    if (!next_find()) {
        errno = ENOMEM;
        return -1;
    }
    sandbox_note_call(SYS_prctl, option, first, second);
    return next_calls.prctl(option, first, second, third, fourth);
}
