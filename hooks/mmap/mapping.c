/*
 * The interposers of the mapping calls. Each describes its call as a `struct effect`, and forwards it between
 * effect_begin() and effect_end().
 *
 * Each is exported under libc's version, but not as the default one. Linked callers bind to it, while dlsym
 * skips it. So a library that patches whatever dlsym finds patches libc, and both that library and fimrc see
 * the call. For the same reason each forwards to the next definition and never to the kernel.
 *
 * They own no state, and may run before any constructor and in a signal handler. hooks/mmap/effects.h and
 * hooks/mmap/regrow.h say which locks they take. Nothing in fimrc refers to them, so they have no header.
 */
#include "base/syscall.h"
#include "hooks/mmap/effects.h"
#include "hooks/mmap/regrow.h"
#include "hooks/mmap/sandbox.h"
#include "hooks/watch/config.h"
#include "hooks/watch/next.h"
#include "hooks/watch/selftest.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#define BASE_VERSION "GLIBC_2.2.5"
#define REMAP_VERSION "GLIBC_2.3.3"
#else
#define BASE_VERSION "GLIBC_2.17"
#define REMAP_VERSION BASE_VERSION
#endif

enum { MAX_ERRNO = 4095 };

/* Begins the definition of hook_NAME, which is exported as NAME@VERSION. */
#define HOOK(version, type, name, ...)                                                                       \
    EXPORT type hook_##name(__VA_ARGS__);                                                                    \
    __asm__(".symver hook_" #name "," #name "@" version);                                                    \
    type hook_##name(__VA_ARGS__)

/* EFFECT(SYS_munmap, address, size) casts each argument and fills the rest with zeroes. */
#define EFFECT(...) EFFECT_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define EFFECT_PADDED(call, a, b, c, d, e, f, ...)                                                           \
    ((struct effect){                                                                                        \
        .caller = CALLER,                                                                                    \
        .number = (call),                                                                                    \
        .arguments = {(uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d), (uintptr_t)(e),        \
                      (uintptr_t)(f)},                                                                       \
    })

/* Returns false, with errno set, for a call of the self-test or of our own dlsym. Neither is forwarded. */
static bool begin_call(struct effect *effect)
{
    if (unlikely(effect->arguments[0] == SELFTEST_ADDRESS && selftest_target == (void *)SELFTEST_ADDRESS)) {
        selftest_arrived = true;
        errno = EINVAL;
        return false;
    }
    if (unlikely(!next_find())) {
        errno = ENOMEM;
        return false;
    }
    effect_begin(effect);
    return true;
}

/* Takes the next definition's result, and returns the one for the caller. */
static long end_call(const struct effect *effect, long result)
{
    if (unlikely(result == -1 && effect->number == SYS_mremap))
        result = regrow_in_pieces(effect);
    effect_end(effect, result);
    return result;
}

/* Makes a call, a second time if that may help, and ends it. */
#define CALL_WITH_RETRY(effect, call)                                                                        \
    ({                                                                                                       \
        long result_;                                                                                        \
        do                                                                                                   \
            result_ = (long)(call);                                                                          \
        while (effect_calls_for_repeat(effect, result_));                                                    \
        end_call(effect, result_);                                                                           \
    })

HOOK(BASE_VERSION, void *, mmap, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct effect effect = EFFECT(SYS_mmap, address, size, protection, flags, fd);

    if (!begin_call(&effect))
        return MAP_FAILED;
    return (void *)CALL_WITH_RETRY(&effect, next_calls.mmap(address, size, protection, flags, fd, offset));
}

HOOK(BASE_VERSION, void *, mmap64, void *address, size_t size, int protection, int flags, int fd,
     off_t offset)
{
    struct effect effect = EFFECT(SYS_mmap, address, size, protection, flags, fd);

    if (!begin_call(&effect))
        return MAP_FAILED;
    return (void *)CALL_WITH_RETRY(&effect, next_calls.mmap64(address, size, protection, flags, fd, offset));
}

HOOK(BASE_VERSION, int, munmap, void *address, size_t size)
{
    struct effect effect = EFFECT(SYS_munmap, address, size);

    if (!begin_call(&effect))
        return -1;
    return (int)end_call(&effect, next_calls.munmap(address, size));
}

/* libc's mremap is variadic, but on both architectures a variadic pointer is passed as a named one is. */
HOOK(BASE_VERSION, void *, mremap, void *address, size_t size, size_t new_size, int flags, void *target)
{
    struct effect effect = EFFECT(SYS_mremap, address, size, new_size, flags, target);

    if (!begin_call(&effect))
        return MAP_FAILED;
    return (void *)CALL_WITH_RETRY(&effect, next_calls.mremap(address, size, new_size, flags, target));
}

HOOK(BASE_VERSION, int, madvise, void *address, size_t size, int advice)
{
    struct effect effect = EFFECT(SYS_madvise, address, size, advice);

    if (!begin_call(&effect))
        return -1;
    return (int)CALL_WITH_RETRY(&effect, next_calls.madvise(address, size, advice));
}

HOOK(BASE_VERSION, int, posix_madvise, void *address, size_t size, int advice)
{
    /* glibc ignores POSIX_MADV_DONTNEED, and hands any other number to the kernel. */
    const int kernel_advice = advice == POSIX_MADV_DONTNEED ? MADV_NORMAL : advice;
    struct effect effect = EFFECT(SYS_madvise, address, size, kernel_advice);

    if (!begin_call(&effect))
        return errno;
    return (int)end_call(&effect, next_calls.posix_madvise(address, size, advice));
}

HOOK("GLIBC_2.36", ssize_t, process_madvise, int pidfd, const void *vector, size_t count, int advice,
     unsigned flags)
{
    struct effect effect = EFFECT(SYS_process_madvise, pidfd, vector, count, advice);

    if (!begin_call(&effect))
        return -1;
    if (next_calls.process_madvise)
        return CALL_WITH_RETRY(&effect, next_calls.process_madvise(pidfd, vector, count, advice, flags));
    return CALL_WITH_RETRY(&effect,
                           next_calls.syscall(SYS_process_madvise, pidfd, vector, count, advice, flags));
}

HOOK(BASE_VERSION, int, mprotect, void *address, size_t size, int protection)
{
    struct effect effect = EFFECT(SYS_mprotect, address, size, protection);

    if (!begin_call(&effect))
        return -1;
    return (int)end_call(&effect, next_calls.mprotect(address, size, protection));
}

HOOK("GLIBC_2.27", int, pkey_mprotect, void *address, size_t size, int protection, int key)
{
    struct effect effect = EFFECT(SYS_pkey_mprotect, address, size, protection, key);

    if (!begin_call(&effect))
        return -1;
    return (int)end_call(&effect, next_calls.pkey_mprotect(address, size, protection, key));
}

HOOK(REMAP_VERSION, int, remap_file_pages, void *address, size_t size, int protection, size_t page, int flags)
{
    struct effect effect = EFFECT(SYS_remap_file_pages, address, size);

    if (!begin_call(&effect))
        return -1;
    return (int)end_call(&effect, next_calls.remap_file_pages(address, size, protection, page, flags));
}

HOOK(BASE_VERSION, int, brk, void *address)
{
    struct effect effect = EFFECT(SYS_brk, address);

    if (!begin_call(&effect))
        return -1;
    return (int)CALL_WITH_RETRY(&effect, next_calls.brk(address));
}

/* `next_sbrk` points into `next_calls`, because that may be empty until begin_call() has run. */
static void *move_break(void *(*const *next_sbrk)(intptr_t), intptr_t increment, const void *caller)
{
    uintptr_t new_break = 0;

    if (increment && hooks_armed)
        new_break = (uintptr_t)SYS(brk, 0) + (uintptr_t)increment;

    struct effect effect = EFFECT(SYS_brk, new_break);
    effect.increment = increment;
    effect.caller = caller;
    if (!begin_call(&effect))
        return MAP_FAILED;
    return (void *)CALL_WITH_RETRY(&effect, (*next_sbrk)(increment));
}

HOOK(BASE_VERSION, void *, sbrk, intptr_t increment)
{
    return move_break(&next_calls.sbrk, increment, CALLER);
}

/* tcmalloc's sbrk forwards to this one. */
HOOK(BASE_VERSION, void *, __sbrk, intptr_t increment)
{
    return move_break(&next_calls.inner_sbrk, increment, CALLER);
}

HOOK(BASE_VERSION, void *, shmat, int id, const void *address, int flags)
{
    struct effect effect = EFFECT(SYS_shmat, id, address, flags);

    if (!begin_call(&effect))
        return MAP_FAILED;
    return (void *)CALL_WITH_RETRY(&effect, next_calls.shmat(id, address, flags));
}

HOOK(BASE_VERSION, int, shmdt, const void *address)
{
    struct effect effect = EFFECT(SYS_shmdt, address);

    if (!begin_call(&effect))
        return -1;
    return (int)end_call(&effect, next_calls.shmdt(address));
}

/* This is kept out of line so that other system calls, such as futex, do not pay for its frame. */
static NOINLINE long syscall_with_effect(long number, long a, long b, long c, long d, long e, long f)
{
    struct effect effect = EFFECT(number, a, b, c, d, e, f);

    if (!begin_call(&effect))
        return -1;
    return CALL_WITH_RETRY(&effect, next_calls.syscall(number, a, b, c, d, e, f));
}

HOOK(BASE_VERSION, long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
    if (effect_possible(number))
        return syscall_with_effect(number, a, b, c, d, e, f);
    if (unlikely(number == SYS_seccomp || number == SYS_prctl))
        sandbox_note_call(number, a, b, c);
    if (likely(next_find()))
        return next_calls.syscall(number, a, b, c, d, e, f);

    /* Our own dlsym has caused this call, so there is no next definition yet. */
    const long result = sys_call(number, a, b, c, d, e, f);
    if (result >= 0 || result < -MAX_ERRNO)
        return result;
    errno = (int)-result;
    return -1;
}
