#include "base/syscall.h"

#include "base/clock.h"
#include "base/fork.h"

#include <linux/futex.h>
#include <sys/auxv.h>

enum { YIELDS_BEFORE_SLEEPING = 20, SLEEP_NS = 50000 };

long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
#error "fimrc runs on x86-64 and aarch64"
#endif
}

size_t sys_page_size(void)
{
    static INHERITED _Atomic size_t size;

    if (unlikely(!load_relaxed(size)))
        store_relaxed(size, getauxval(AT_PAGESZ));
    return load_relaxed(size);
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline_ns)
{
    const struct timespec deadline = {(time_t)(deadline_ns / SECOND), (long)(deadline_ns % SECOND)};
    const struct timespec *timeout = deadline_ns == NEVER ? NULL : &deadline;

    SYS(futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, timeout, 0, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(_Atomic uint32_t *word, int32_t waiters)
{
    SYS(futex, word, FUTEX_WAKE_PRIVATE, waiters);
}

void back_off(uint32_t attempt)
{
    static const struct timespec sleep_time = {0, SLEEP_NS};

    if (attempt < YIELDS_BEFORE_SLEEPING)
        SYS(sched_yield, 0);
    else
        SYS(nanosleep, &sleep_time);
}
