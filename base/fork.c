#include "base/fork.h"

#include "base/range.h"
#include "base/syscall.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

/* base/fork.ld defines these. */
extern HIDDEN char per_process_start[], per_process_end[];
extern HIDDEN void (*const after_fork_start[])(void), (*const after_fork_end[])(void);

/* The process that the PER_PROCESS variables belong to. It is 0 in a child until the fork is finished. */
static PER_PROCESS _Atomic long owner_pid;

static size_t per_process_size(void)
{
    return (uintptr_t)per_process_end - (uintptr_t)per_process_start;
}

void fork_finish_in_child(void)
{
    if (owner_pid)
        return;
    owner_pid = SYS(getpid, 0);
    for (void (*const *function)(void) = after_fork_start; function < after_fork_end; function++)
        (*function)();
}

/* The kernel may not have been asked to wipe yet, and qemu-user accepts the request but ignores it. */
static void in_child(void)
{
    if (owner_pid && owner_pid != SYS(getpid, 0))
        memset(per_process_start, 0, per_process_size());
    fork_finish_in_child();
}

void fork_init(void)
{
    owner_pid = SYS(getpid, 0);
    pthread_atfork(NULL, NULL, in_child);
}

void fork_enable_kernel_wipe(void)
{
    const struct range pages = range_round((uintptr_t)per_process_start, per_process_size(), sys_page_size());

    owner_pid = SYS(getpid, 0);
    SYS(madvise, pages.start, range_size(pages), MADV_WIPEONFORK);
}

long fork_process_id(void)
{
    return owner_pid ? owner_pid : SYS(getpid, 0);
}

bool fork_is_per_process(const void *variable)
{
    return (uintptr_t)variable - (uintptr_t)per_process_start < per_process_size();
}
