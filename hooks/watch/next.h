/*
 * The next definitions: those that come after fimrc's in the loader's search order, to which the interposers
 * forward. Calls arrive before any constructor has run, and even from inside an allocator's start-up, so the
 * tables are filled through hooks/watch/symbols.h. Where that leaves a name to dlsym, an allocation that
 * dlsym causes is refused, which it tolerates.
 *
 * This module has no lock of its own. next_find() and the two tables may be used in any hook. The other
 * functions take the loader's lock, and are for program context.
 */
#ifndef HOOKS_WATCH_NEXT_H
#define HOOKS_WATCH_NEXT_H

#include "base/atomics.h"

#include <pthread.h>
#include <sys/types.h>

struct next_allocator {
    /* These four may be called without next_find(), since each starts as a stub that calls it. */
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);

    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    int (*malloc_trim)(size_t);

    /* next_identify_allocator() sets the rest. A function is NULL unless the owner of `free` defines it. */
    size_t (*usable_size)(void *);
    size_t (*class_size)(size_t, int); /* This is nallocx. The allocators that have it trust a sized free. */
    bool is_glibc;
    bool is_known_replacement; /* It is jemalloc, tcmalloc or mimalloc. */
    bool destroys_heaps;       /* It lets a program destroy a heap with all its blocks, which no hook sees. */
    bool keeps_half_used;      /* Its realloc leaves a block as it is while more than half of it is wanted. */
};

struct next_calls {
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    void *(*mmap64)(void *, size_t, int, int, int, off_t);
    int (*munmap)(void *, size_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
    int (*madvise)(void *, size_t, int);
    int (*posix_madvise)(void *, size_t, int);
    ssize_t (*process_madvise)(int, const void *, size_t, int, unsigned); /* An older libc lacks it. */
    int (*mprotect)(void *, size_t, int);
    int (*pkey_mprotect)(void *, size_t, int, int);
    int (*remap_file_pages)(void *, size_t, int, size_t, int);
    int (*brk)(void *);
    void *(*sbrk)(intptr_t);
    void *(*inner_sbrk)(intptr_t); /* This is __sbrk. */
    void *(*shmat)(int, const void *, int);
    int (*shmdt)(const void *);
    long (*syscall)(long, ...);
    int (*mlockall)(int);
    int (*prctl)(int, ...);
    int (*dlclose)(void *);
    int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
};

extern HIDDEN struct next_allocator next_allocator;
extern HIDDEN struct next_calls next_calls;

/* Fills both tables, the first time. It returns false only to a call that the lookup itself has caused. */
bool next_find(void);

/* Returns what the program's own call would have reached without fimrc, or NULL. It is for start-up. */
void *next_definition(const char *name);
/* Asks dlsym, which also sees later dlopens. Returns NULL if there is no next definition of this name. */
void *next_symbol(const char *name);
void next_identify_allocator(void);
/* Whether both addresses lie in the same loaded object. NULL lies in none. */
bool same_object(const void *one, const void *other);

/* A call of sbrk would say the same, but other libraries patch that. */
extern const char *volatile glibc_break __asm__("__curbrk");

#endif
