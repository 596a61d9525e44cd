#include "hooks/mmap/seccomp_filter.h"

#include "base/lock.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>

/* Older headers lack these. */
enum { CALL_CLONE3 = 435, CALL_CLOSE_RANGE = 436 };
#define ACTION_BITS 0xffff0000U

#ifdef __x86_64__
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

static const uint32_t needed_calls[] = {SYS_futex, SYS_exit};

/* The other calls that fimrc makes unasked, and those that libc makes to start and end its threads. */
static const uint32_t other_calls[] = {
    SYS_brk,
    SYS_capget,
    SYS_clock_gettime,
    SYS_clone,
    CALL_CLONE3,
    SYS_close,
    CALL_CLOSE_RANGE,
    SYS_fcntl,
    SYS_fstat,
    SYS_fstatfs,
    SYS_get_robust_list,
    SYS_getdents64,
    SYS_getpid,
    SYS_getpriority,
    SYS_gettid,
    SYS_ioctl,
    SYS_madvise,
    SYS_membarrier,
    SYS_mmap,
    SYS_mprotect,
    SYS_msync,
    SYS_munlock,
    SYS_munmap,
    SYS_nanosleep,
    SYS_newfstatat,
    SYS_openat,
    SYS_ppoll,
    SYS_prctl,
    SYS_pread64,
    SYS_prlimit64,
    SYS_read,
    SYS_rseq,
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_sched_getaffinity,
    SYS_sched_getscheduler,
    SYS_sched_setaffinity,
    SYS_sched_setscheduler,
    SYS_sched_yield,
    SYS_set_robust_list,
    SYS_setpriority,
    SYS_statfs,
    SYS_tgkill,
    SYS_userfaultfd,
};

/* What the filter's accumulator may hold on reaching an instruction. No bit means that it is not reached. */
enum holding { HOLDS_NUMBER = 1, HOLDS_ARCHITECTURE = 2, HOLDS_UNKNOWN = 4 };

enum outcome { OUTCOME_ALLOWED, OUTCOME_REFUSED, OUTCOME_FATAL };

DEFINE_LOCK(seccomp_lock);
static INHERITED uint8_t holdings[BPF_MAXINSNS];

static enum outcome outcome_of(const struct sock_filter *step)
{
    const uint32_t action = step->k & ACTION_BITS;

    if (BPF_RVAL(step->code) != BPF_K)
        return OUTCOME_FATAL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
        return OUTCOME_ALLOWED;
    return action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_TRACE ? OUTCOME_REFUSED : OUTCOME_FATAL;
}

static void reach(uint64_t index, uint8_t holding)
{
    if (index < BPF_MAXINSNS)
        holdings[index] |= holding;
}

static bool is_taken(const struct sock_filter *jump, uint32_t value)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    case BPF_JGE:
        return value >= jump->k;
    default:
        return value & jump->k;
    }
}

/* A call's arguments are not known, so a jump that depends on them goes both ways. */
static void follow_jump(const struct sock_filter *jump, uint64_t next, uint8_t holding, uint32_t number)
{
    if (BPF_OP(jump->code) == BPF_JA) {
        reach(next + jump->k, holding);
    } else if (BPF_SRC(jump->code) != BPF_K || (holding != HOLDS_NUMBER && holding != HOLDS_ARCHITECTURE)) {
        reach(next + jump->jt, holding);
        reach(next + jump->jf, holding);
    } else {
        const bool taken = is_taken(jump, holding == HOLDS_NUMBER ? number : OWN_ARCHITECTURE);

        reach(next + (taken ? jump->jt : jump->jf), holding);
    }
}

static uint8_t holding_after(const struct sock_filter *step)
{
    const bool loads_field = step->code == (BPF_LD | BPF_W | BPF_ABS);

    if (loads_field && step->k == offsetof(struct seccomp_data, nr))
        return HOLDS_NUMBER;
    if (loads_field && step->k == offsetof(struct seccomp_data, arch))
        return HOLDS_ARCHITECTURE;
    return HOLDS_UNKNOWN;
}

/* A filter only jumps forwards, so one pass finds every end that the call can come to. */
static enum outcome worst_outcome(const struct sock_fprog *filter, uint32_t number)
{
    enum outcome worst = OUTCOME_ALLOWED;

    ASSERT_LOCKED(&seccomp_lock);
    memset(holdings, 0, sizeof holdings);
    holdings[0] = HOLDS_UNKNOWN;
    for (uint32_t i = 0; i < filter->len && i < BPF_MAXINSNS; i++) {
        const struct sock_filter *step = &filter->filter[i];

        if (!holdings[i])
            continue;
        if (BPF_CLASS(step->code) == BPF_JMP)
            follow_jump(step, i + 1, holdings[i], number);
        else if (BPF_CLASS(step->code) != BPF_RET)
            reach(i + 1, holding_after(step));
        else if (outcome_of(step) > worst)
            worst = outcome_of(step);
    }
    return worst;
}

bool seccomp_filter_is_harmless(const struct sock_fprog *filter)
{
    bool harmless = true;

    lock_acquire(&seccomp_lock);
    for (size_t i = 0; i < COUNT_OF(needed_calls); i++)
        harmless &= worst_outcome(filter, needed_calls[i]) == OUTCOME_ALLOWED;
    for (size_t i = 0; i < COUNT_OF(other_calls); i++)
        harmless &= worst_outcome(filter, other_calls[i]) != OUTCOME_FATAL;
    lock_release(&seccomp_lock);
    return harmless;
}
