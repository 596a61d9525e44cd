/*
 * The kernel, reached without libc. These calls pass no interposer, ours or another library's. They leave
 * errno alone, are not cancellation points, take no lock and may be made anywhere.
 */
#ifndef BASE_SYSCALL_H
#define BASE_SYSCALL_H

#include "base/atomics.h"

#include <sys/syscall.h>

/* Returns the result or -errno. */
long sys_call(long number, long a, long b, long c, long d, long e, long f);

/* SYS(munmap, address, size) casts each argument and fills the rest with zeroes. */
#define SYS(name, ...) SYS_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(number, a, b, c, d, e, f, ...)                                                            \
    sys_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

size_t sys_page_size(void);

/* Sleeps while `*word` is `expected`, until a wake or the deadline: a clock_ns() time or NEVER. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline_ns);
void futex_wake(_Atomic uint32_t *word, int32_t waiters);

/* Lets another thread run, even one of lower priority. `attempt` counts from 0. */
void back_off(uint32_t attempt);

#endif
