/* What the files of hooks/ share. A function may run in a hook unless it is marked "program". */
#ifndef HOOKS_INTERNAL_H
#define HOOKS_INTERNAL_H

#include "cache/change.h"
#include "hooks/hooks.h"

#include <pthread.h>
#include <sys/types.h>

#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif

extern HIDDEN struct hooks_config hooks_config;
extern HIDDEN atomic_bool hooks_armed;

/* next.c: the definitions that the interposers forward to. Each starts as a stub that looks them all up. */
struct next_allocator {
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
    size_t (*usable_size)(void *);     /* NULL unless it comes from the same allocator */
    size_t (*class_size)(size_t, int); /* likewise; nallocx, of the allocators that trust a sized free */
    bool is_glibc;
};

struct next_calls {
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    void *(*mmap64)(void *, size_t, int, int, int, off_t);
    int (*munmap)(void *, size_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
    int (*madvise)(void *, size_t, int);
    int (*posix_madvise)(void *, size_t, int);
    ssize_t (*process_madvise)(int, const void *, size_t, int, unsigned);
    int (*mprotect)(void *, size_t, int);
    int (*pkey_mprotect)(void *, size_t, int, int);
    int (*remap_file_pages)(void *, size_t, int, size_t, int);
    int (*brk)(void *);
    void *(*sbrk)(intptr_t);
    void *(*inner_sbrk)(intptr_t);
    void *(*shmat)(int, const void *, int);
    int (*shmdt)(const void *);
    long (*syscall)(long, ...);
    int (*dlclose)(void *);
    int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
};

extern HIDDEN struct next_allocator next_allocator;
extern HIDDEN struct next_calls next_calls;
extern HIDDEN atomic_bool next_known;

/* False only for a call that the lookup itself made. */
bool next_find(void);
void *next_symbol(const char *name); /* program */
void next_identify_allocator(void);  /* program: sets the last three fields of next_allocator */
bool same_object(const void *one, const void *other); /* program */

/* operators.c */
void operators_find(void); /* program */

/* effects.c: what a system call does to pages. The arguments are the kernel's. */
struct effect {
    long number;
    uintptr_t arguments[5];
    struct range ranges[2]; /* bracketed */
    uint32_t changes[2], count;
    int errno_before;
};

/* The pages that a call on a mapping of unknown page size may reach. */
struct range maybe_huge_pages(uintptr_t start, size_t size);
bool effect_possible(long number);
void effect_begin(struct effect *effect);
void effect_end(const struct effect *effect, long result); /* -1 for a failure, with errno set */
/* New pages have appeared at these addresses, so whatever was there is gone. */
void arrival(struct range range);

/* regrow.c: after an mremap has failed. Returns the result to give instead. */
long regrow_in_pieces(const struct effect *effect);

/* maps.c: the kernel's list of mappings. */
enum mapping_kind {
    KIND_NONE,
    KIND_PRIVATE,
    KIND_SHARED,
    KIND_DEVICE,
    KIND_STACK,
    KIND_READ_ONLY,
    KIND_RESERVED /* anonymous and inaccessible */
};

struct mapping {
    struct range range;
    enum mapping_kind kind;
    bool watched; /* by userfaultfd */
};

/* Finds the first mapping that ends above `address`; false if there is none or no way to ask. */
bool maps_query(uintptr_t address, struct mapping *mapping);
/* Program. Whether so many private mappings begin where another ends. */
bool maps_have_seams(uint32_t count);
void maps_forked(void);
bool maps_huge_pages_seen(void);
struct layer_status maps_status(void);

/* kinds.c: remembered answers. */
void kinds_forget(struct range range);
/* For the allocator's hooks. False if in doubt. */
bool kinds_all_private(struct range range);
void kinds_forked(void);

/* stacks.c */
void stacks_init(void); /* program */
/* One thread at a time. Where the last running thread's stack in the mapping ends, or 0. */
uintptr_t stacks_end_in(struct range mapping);
void stacks_forked(void);

/* segments.c: System V segments, whose size shmdt is not told. */
void segment_attached(int id, uintptr_t address);
struct range segment_range(int id, uintptr_t address);
struct range segment_detaching(uintptr_t address);

/* watcher.c: userfaultfd. */
bool watcher_start(void);               /* program: whether it runs */
bool watcher_add(struct range mapping); /* program */
bool watcher_ever_ran(void);
void watcher_remove(struct range range);
void watcher_stand_down(void); /* program: for good, since the program wants a userfaultfd of its own */
void watcher_stop(void);       /* program */
void watcher_forked(void);
struct layer_status watcher_status(void);

/* selftest.c */
enum { PROBE_ADDRESS = 0x5 };  /* not a page's, so the kernel would refuse it anyway */
enum { PROBE_SIZE = 1 << 15 }; /* the least that never takes free's fast path */
extern HIDDEN __thread volatile bool probe_arrived;
extern HIDDEN __thread void *volatile probe_block;
void selftest_mapping_calls(void); /* program */
void selftest_note_writable(struct range range);
bool hooks_see_everything(void);
bool hooks_see_free(void);
struct layer_status allocator_status(void);
struct layer_status mapping_calls_status(void);

/* blocks.c: the extents of large malloc blocks. */
enum { LARGE_BLOCK = 1 << 16 };
void blocks_add(struct range block);
void blocks_drop(struct range block);
void blocks_expect_growth(struct range block);

/* park.c: freed blocks that stay registered. */
extern HIDDEN _Atomic size_t noted_from; /* allocations of this size and up leave malloc's fast path */
bool park_offer(struct range block);
void *park_take(size_t size, size_t alignment);
size_t park_roomy_size(size_t size);
void park_note_allocation(struct range block, size_t size);
void park_counts(uint64_t *parked, uint64_t *unparked);
void park_forked(void);

/* allocate.c and release.c */
void allocator_arm(void); /* program */
void *allocator_reuse(size_t size, size_t alignment);
/* Takes a new block away again if a peer could still write to it. The caller then allocates another. */
bool allocator_set_aside(void *block);
void *allocator_note(void *block, size_t size);
/* Our free, whoever else has that name. */
void allocator_release(void *block);
/* Frees a block that was parked. */
void allocator_discard(struct range block);

#endif
