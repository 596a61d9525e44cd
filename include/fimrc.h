/*
 * fimrc.h: optional control of fimrc, the memory-registration cache. See fimrc(3).
 *
 * There is nothing to link. Without fimrc in LD_PRELOAD every call does nothing and returns -ENOSYS.
 * Otherwise a call returns 0 or a negative errno value, and leaves errno alone.
 */
#ifndef FIMRC_H
#define FIMRC_H

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many ranges can be pinned at once, and how many excluded. */
#define FIMRC_MAX_RANGES 1024

/* Later releases only add members at the end. */
struct fimrc_api {
    size_t size;
    int (*pin)(const void *address, size_t length);
    int (*unpin)(const void *address, size_t length);
    int (*exclude)(const void *address, size_t length);
    int (*include)(const void *address, size_t length);
    int (*invalidate)(const void *address, size_t length);
    int (*flush)(void);
    int (*counter)(const char *name, uint64_t *value);
    int (*dump)(int fd);
};

static inline const struct fimrc_api *fimrc_find_api(void)
{
    static const struct fimrc_api *api;
    static int looked;

    if (!__atomic_load_n(&looked, __ATOMIC_ACQUIRE)) {
        static __thread volatile int looking; /* dlsym may allocate, and an allocator may call us */
        const int saved_errno = errno;
        const struct fimrc_api *(*get)(void);
        void *symbol;

        if (looking)
            return NULL;
        looking = 1;
        symbol = dlsym(NULL, "fimrc_get_api"); /* NULL is RTLD_DEFAULT, which needs _GNU_SOURCE */
        if (!symbol)
            dlerror();
        __builtin_memcpy(&get, &symbol, sizeof get);
        __atomic_store_n(&api, get ? get() : NULL, __ATOMIC_RELAXED);
        __atomic_store_n(&looked, 1, __ATOMIC_RELEASE);
        looking = 0;
        errno = saved_errno;
    }
    return __atomic_load_n(&api, __ATOMIC_RELAXED);
}

/* Looks early, so that no later call has to enter the loader. */
__attribute__((constructor)) static void fimrc_find_api_early(void)
{
    fimrc_find_api();
}

/* Nonzero if fimrc is in this process. */
static inline int fimrc_loaded(void)
{
    return fimrc_find_api() != NULL;
}

/* Registrations that overlap the range, now or later, are exempt from the limits and the idle timeout. */
static inline int fimrc_pin(const void *address, size_t length)
{
    return fimrc_loaded() ? fimrc_find_api()->pin(address, length) : -ENOSYS;
}

/* Undoes one fimrc_pin() of exactly this range. */
static inline int fimrc_unpin(const void *address, size_t length)
{
    return fimrc_loaded() ? fimrc_find_api()->unpin(address, length) : -ENOSYS;
}

/* Nothing that overlaps the range is cached from now on, and its idle registrations are closed. */
static inline int fimrc_exclude(const void *address, size_t length)
{
    return fimrc_loaded() ? fimrc_find_api()->exclude(address, length) : -ENOSYS;
}

/* Undoes one fimrc_exclude() of exactly this range. */
static inline int fimrc_include(const void *address, size_t length)
{
    return fimrc_loaded() ? fimrc_find_api()->include(address, length) : -ENOSYS;
}

/* No present registration of the range is served again. Safe inside an allocator and in a signal handler. */
static inline int fimrc_invalidate(const void *address, size_t length)
{
    return fimrc_loaded() ? fimrc_find_api()->invalidate(address, length) : -ENOSYS;
}

/* Closes every registration that is not pinned: idle ones now, and the rest with their last holder. */
static inline int fimrc_flush(void)
{
    return fimrc_loaded() ? fimrc_find_api()->flush() : -ENOSYS;
}

/* Reads a counter by its name in the JSON report: "hits", "misses.freed", "bypasses.stack". */
static inline int fimrc_counter(const char *name, uint64_t *value)
{
    return fimrc_loaded() ? fimrc_find_api()->counter(name, value) : -ENOSYS;
}

/* Writes one line for each cached region. */
static inline int fimrc_dump(int fd)
{
    return fimrc_loaded() ? fimrc_find_api()->dump(fd) : -ENOSYS;
}

#ifdef __cplusplus
}
#endif

#endif
