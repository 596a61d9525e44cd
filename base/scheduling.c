#include "base/scheduling.h"

#include "base/fork.h"
#include "base/syscall.h"

#include <sched.h>
#include <sys/resource.h>

enum { CORE_SETS = 8, HIGHEST_PRIORITY = 99 }; /* Each set holds 1,024 cores. */

static INHERITED cpu_set_t first_cores[CORE_SETS];
static INHERITED long first_policy;
static INHERITED long first_priority; /* The kernel gives 20 minus the nice value. */

/* A thread id of 0 stands for the caller. */
static long policy_of(long thread_id)
{
    return SYS(sched_getscheduler, thread_id) & ~SCHED_RESET_ON_FORK;
}

void scheduling_init(void)
{
    const long main_thread = fork_process_id();

    if (first_priority)
        return;
    SYS(sched_getaffinity, main_thread, sizeof first_cores, first_cores);
    first_policy = policy_of(main_thread);
    first_priority = SYS(getpriority, PRIO_PROCESS, main_thread);
}

/* The caller holds `services_lock`, which guards the array. It would not fit on a small stack. */
void scheduling_widen_affinity(pthread_t thread)
{
    static INHERITED cpu_set_t cores[CORE_SETS];
    bool wider = false;

    if (SYS(sched_getaffinity, 0, sizeof cores, cores) <= 0)
        return;
    for (uint32_t i = 0; i < CORE_SETS; i++) {
        const cpu_set_t own = cores[i];

        CPU_OR(&cores[i], &own, &first_cores[i]);
        wider |= !CPU_EQUAL(&cores[i], &own);
    }
    if (wider)
        pthread_setaffinity_np(thread, sizeof cores, cores);
}

void scheduling_restore_priority(void)
{
    const long priority = SYS(getpriority, PRIO_PROCESS, 0);

    if (policy_of(0) == SCHED_IDLE && first_policy != SCHED_IDLE)
        SYS(sched_setscheduler, 0, SCHED_OTHER, &(struct sched_param){0});
    if (priority > 0 && priority < first_priority)
        SYS(setpriority, PRIO_PROCESS, 0, 20 - first_priority);
}

static uint32_t rank_of(long policy, long priority)
{
    return policy == SCHED_IDLE ? 0 : (uint32_t)priority;
}

uint32_t scheduling_shortfall(void)
{
    const uint32_t first = rank_of(first_policy, first_priority);
    const uint32_t own = rank_of(policy_of(0), SYS(getpriority, PRIO_PROCESS, 0));

    return first_priority > 0 && own < first ? first - own : 0;
}

bool scheduling_is_real_time(void)
{
    const long policy = policy_of(0);

    return policy == SCHED_FIFO || policy == SCHED_RR;
}

void scheduling_raise(pthread_t thread)
{
    struct rlimit limit;

    if (pthread_setschedparam(thread, SCHED_FIFO, &(struct sched_param){HIGHEST_PRIORITY}) == 0)
        return;
    if (getrlimit(RLIMIT_RTPRIO, &limit) == 0 && limit.rlim_cur < HIGHEST_PRIORITY)
        pthread_setschedparam(thread, SCHED_FIFO, &(struct sched_param){(int)limit.rlim_cur});
}
