/*
 * The kernel, reached without libc: these calls pass no interposer (ours or a neighbour's), leave errno alone
 * and are no cancellation points. Any context.
 */
#ifndef CACHE_SYS_H
#define CACHE_SYS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden"))) /* on an extern variable, saves a load */
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* For fields that are read without their lock, where the value is only a guess or is checked later. */
#define peek(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define poke(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

struct range {
    uintptr_t start, end;
};

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Rounded down; 0 for 0. */
static inline uint32_t log2_of(uint64_t value)
{
    return 63 - (uint32_t)__builtin_clzl(value | 1);
}

/* For the count of slots ever used, which only grows. */
static inline void raise_to_at_least(_Atomic uint32_t *count, uint32_t least)
{
    for (uint32_t seen = *count; seen < least;)
        atomic_compare_exchange_weak(count, &seen, least);
}

static inline size_t range_size(struct range range)
{
    return range.end - range.start;
}

static inline bool range_overlaps(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end;
}

static inline bool range_covers(struct range outer, struct range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline struct range range_hull(struct range a, struct range b)
{
    return (struct range){smaller(a.start, b.start), larger(a.end, b.end)};
}

/* `unit` is a power of two. An end that would wrap stops at the top of the address space. */
static inline struct range range_round(uintptr_t start, size_t size, size_t unit)
{
    uintptr_t end = start + size, rounded = (end + unit - 1) & -unit;
    return (struct range){start & -unit, end < start || rounded < end ? UINTPTR_MAX : rounded};
}

#define EVERYTHING ((struct range){0, UINTPTR_MAX})

ALWAYS_INLINE uint64_t scramble(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

/* Returns the result or -errno. */
long sys_call(long number, long a, long b, long c, long d, long e, long f);
#define SYS_(number, a, b, c, d, e, f, ...)                                                                  \
    sys_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYS(name, ...) SYS_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

size_t sys_page_size(void);

/* Zeroed memory, resident only where touched. Guard pages keep it from merging into a watched mapping. */
void *sys_reserve(size_t size);
void sys_unreserve(void *memory, size_t size);

/* The same, starting on a huge page, and for good. */
enum { HUGE_PAGE = 2 << 20 };
void *sys_reserve_aligned(size_t size);
/* Moves memory that is all in use to huge pages, if the kernel will: a large table's hits are bound by the
 * TLB. */
void sys_make_huge(const volatile void *memory, size_t size);

void sys_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline_ns);
void sys_wake(_Atomic uint32_t *word, int32_t waiters);

/* Lets another thread run, even one of lower priority. `attempt` counts from 0. */
void sys_pause(uint32_t attempt);

/* All zeroes is unlocked. */
struct lock {
    _Atomic uint32_t word;
};

void lock_take(struct lock *lock);
bool lock_try(struct lock *lock);
void lock_drop(struct lock *lock);

#endif
