#include "cache/sys.h"

#include "cache/service.h"

#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

enum { UNLOCKED, LOCKED, CONTENDED };
enum { SPINS = 100, YIELDS = 20, NAP_NS = 50000 };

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
    static _Atomic size_t size;
    if (unlikely(!peek(size)))
        poke(size, getauxval(AT_PAGESZ));
    return peek(size);
}

uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void *sys_reserve(size_t size)
{
    const size_t page = sys_page_size(), inner = range_round(0, size, page).end;
    const long base =
        SYS(mmap, 0, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (base < 0)
        return NULL;

    char *memory = (char *)base + page;
    SYS(madvise, memory, inner, MADV_NOHUGEPAGE); /* most tables are sparse */
    SYS(munlock, memory, inner);                  /* or mlockall would make all of it resident */
    if (SYS(mprotect, memory, inner, PROT_READ | PROT_WRITE) == 0)
        return memory;
    sys_unreserve(memory, size);
    return NULL;
}

void sys_unreserve(void *memory, size_t size)
{
    const size_t page = sys_page_size();
    if (memory)
        SYS(munmap, (char *)memory - page, size + 2 * page);
}

void *sys_reserve_aligned(size_t size)
{
    return (void *)range_round((uintptr_t)sys_reserve(size + HUGE_PAGE), 0, HUGE_PAGE).end;
}

void sys_make_huge(const volatile void *memory, size_t size)
{
    enum { ADVICE_COLLAPSE = 25 };

    if (SYS(madvise, memory, size, MADV_HUGEPAGE) == 0)
        SYS(madvise, memory, size, ADVICE_COLLAPSE); /* before Linux 6.1, khugepaged does it in time */
}

void sys_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline_ns)
{
    const struct timespec deadline = {(time_t)(deadline_ns / SECOND), (long)(deadline_ns % SECOND)};
    SYS(futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline_ns == NEVER ? NULL : &deadline, 0,
        FUTEX_BITSET_MATCH_ANY);
}

void sys_wake(_Atomic uint32_t *word, int32_t waiters)
{
    SYS(futex, word, FUTEX_WAKE_PRIVATE, waiters);
}

void sys_pause(uint32_t attempt)
{
    static const struct timespec nap = {0, NAP_NS};
    if (attempt < YIELDS)
        SYS(sched_yield, 0);
    else
        SYS(nanosleep, &nap);
}

bool lock_try(struct lock *lock)
{
    uint32_t expected = UNLOCKED;
    return atomic_compare_exchange_strong(&lock->word, &expected, LOCKED);
}

void lock_take(struct lock *lock)
{
    for (uint32_t spin = 0; spin < SPINS; spin++)
        if (peek(lock->word) == UNLOCKED && lock_try(lock))
            return;
    while (atomic_exchange(&lock->word, CONTENDED) != UNLOCKED)
        sys_wait(&lock->word, CONTENDED, NEVER);
}

void lock_drop(struct lock *lock)
{
    if (atomic_exchange(&lock->word, UNLOCKED) == CONTENDED)
        sys_wake(&lock->word, 1);
}
