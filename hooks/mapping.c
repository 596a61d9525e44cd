/*
 * The mapping calls. Each is exported under libc's version but not as the default one: linked callers bind to
 * it, while dlsym skips it, so a library that patches what dlsym finds patches libc and both of us see the
 * call. For the same reason each forwards to the next definition, never to the kernel.
 */
#include "hooks/internal.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#define BASE "GLIBC_2.2.5"
#define REMAP_VERSION "GLIBC_2.3.3"
#else
#define BASE "GLIBC_2.17"
#define REMAP_VERSION BASE
#endif

#define HOOK(version, type, name, ...)                                                                       \
    EXPORT type hook_##name(__VA_ARGS__);                                                                    \
    __asm__(".symver hook_" #name "," #name "@" version);                                                    \
    type hook_##name(__VA_ARGS__)

#define EFFECT_(number_, a, b, c, d, e, ...)                                                                 \
    {                                                                                                        \
        .number = (number_), .arguments = {                                                                  \
            (uintptr_t)(a),                                                                                  \
            (uintptr_t)(b),                                                                                  \
            (uintptr_t)(c),                                                                                  \
            (uintptr_t)(d),                                                                                  \
            (uintptr_t)(e)                                                                                   \
        }                                                                                                    \
    }
#define EFFECT(name, ...) EFFECT_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0)

/* False, with errno set, if the call is not to be forwarded: the self-test's, or one from our own dlsym. */
static bool begin(struct effect *effect)
{
    if (unlikely(effect->arguments[0] == PROBE_ADDRESS && probe_block == (void *)PROBE_ADDRESS)) {
        probe_arrived = true;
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

static long end(const struct effect *effect, long result)
{
    if (unlikely(result == -1 && effect->number == SYS_mremap))
        result = regrow_in_pieces(effect);
    effect_end(effect, result);
    return result;
}

HOOK(BASE, void *, mmap, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct effect effect = EFFECT(mmap, address, size, protection, flags, fd);
    return begin(&effect)
               ? (void *)end(&effect, (long)next_calls.mmap(address, size, protection, flags, fd, offset))
               : MAP_FAILED;
}

HOOK(BASE, void *, mmap64, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct effect effect = EFFECT(mmap, address, size, protection, flags, fd);
    return begin(&effect)
               ? (void *)end(&effect, (long)next_calls.mmap64(address, size, protection, flags, fd, offset))
               : MAP_FAILED;
}

HOOK(BASE, int, munmap, void *address, size_t size)
{
    struct effect effect = EFFECT(munmap, address, size);
    return begin(&effect) ? (int)end(&effect, next_calls.munmap(address, size)) : -1;
}

/* On both architectures a variadic integer travels as a named one does. */
HOOK(BASE, void *, mremap, void *address, size_t size, size_t new_size, int flags, void *target)
{
    struct effect effect = EFFECT(mremap, address, size, new_size, flags, target);
    return begin(&effect)
               ? (void *)end(&effect, (long)next_calls.mremap(address, size, new_size, flags, target))
               : MAP_FAILED;
}

HOOK(BASE, int, madvise, void *address, size_t size, int advice)
{
    struct effect effect = EFFECT(madvise, address, size, advice);
    return begin(&effect) ? (int)end(&effect, next_calls.madvise(address, size, advice)) : -1;
}

/* glibc ignores POSIX_MADV_DONTNEED and hands any other number to the kernel. */
HOOK(BASE, int, posix_madvise, void *address, size_t size, int advice)
{
    struct effect effect =
        EFFECT(madvise, address, size, advice == POSIX_MADV_DONTNEED ? MADV_NORMAL : advice);
    return begin(&effect) ? (int)end(&effect, next_calls.posix_madvise(address, size, advice)) : errno;
}

HOOK("GLIBC_2.36", ssize_t, process_madvise, int pidfd, const void *vector, size_t count, int advice,
     unsigned flags)
{
    struct effect effect = EFFECT(process_madvise, pidfd, vector, count, advice);

    if (!begin(&effect))
        return -1;
    return end(&effect, next_calls.process_madvise
                            ? next_calls.process_madvise(pidfd, vector, count, advice, flags)
                            : next_calls.syscall(SYS_process_madvise, pidfd, vector, count, advice, flags));
}

HOOK(BASE, int, mprotect, void *address, size_t size, int protection)
{
    struct effect effect = EFFECT(mprotect, address, size, protection);
    return begin(&effect) ? (int)end(&effect, next_calls.mprotect(address, size, protection)) : -1;
}

HOOK("GLIBC_2.27", int, pkey_mprotect, void *address, size_t size, int protection, int key)
{
    struct effect effect = EFFECT(pkey_mprotect, address, size, protection, key);
    return begin(&effect) ? (int)end(&effect, next_calls.pkey_mprotect(address, size, protection, key)) : -1;
}

HOOK(REMAP_VERSION, int, remap_file_pages, void *address, size_t size, int protection, size_t page, int flags)
{
    struct effect effect = EFFECT(remap_file_pages, address, size);
    return begin(&effect)
               ? (int)end(&effect, next_calls.remap_file_pages(address, size, protection, page, flags))
               : -1;
}

HOOK(BASE, int, brk, void *address)
{
    struct effect effect = EFFECT(brk, address);
    return begin(&effect) ? (int)end(&effect, next_calls.brk(address)) : -1;
}

static void *move_break(void *(*const *next)(intptr_t), intptr_t increment)
{
    struct effect effect =
        EFFECT(brk, increment && hooks_armed ? (uintptr_t)SYS(brk, 0) + (uintptr_t)increment : 0);
    return begin(&effect) ? (void *)end(&effect, (long)(*next)(increment)) : MAP_FAILED;
}

HOOK(BASE, void *, sbrk, intptr_t increment)
{
    return move_break(&next_calls.sbrk, increment);
}

/* tcmalloc's sbrk forwards to this one. */
HOOK(BASE, void *, __sbrk, intptr_t increment)
{
    return move_break(&next_calls.inner_sbrk, increment);
}

HOOK(BASE, void *, shmat, int id, const void *address, int flags)
{
    struct effect effect = EFFECT(shmat, id, address, flags);
    return begin(&effect) ? (void *)end(&effect, (long)next_calls.shmat(id, address, flags)) : MAP_FAILED;
}

HOOK(BASE, int, shmdt, const void *address)
{
    struct effect effect = EFFECT(shmdt, address);
    return begin(&effect) ? (int)end(&effect, next_calls.shmdt(address)) : -1;
}

static NOINLINE long bracketed_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    struct effect effect = EFFECT_(number, a, b, c, d, e, 0);
    return begin(&effect) ? end(&effect, next_calls.syscall(number, a, b, c, d, e, f)) : -1;
}

HOOK(BASE, long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
    if (effect_possible(number))
        return bracketed_syscall(number, a, b, c, d, e, f);
    if (likely(next_find()))
        return next_calls.syscall(number, a, b, c, d, e, f);

    const long result = sys_call(number, a, b, c, d, e, f);
    if ((unsigned long)result < -4095UL)
        return result;
    errno = (int)-result;
    return -1;
}
