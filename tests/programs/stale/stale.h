/* Ways of replacing the pages under an address, and the drivers that show whether a transfer noticed. */
#ifndef TESTS_PROGRAMS_STALE_STALE_H
#define TESTS_PROGRAMS_STALE_STALE_H

#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#ifdef __x86_64__
#define SIZE (64 * KIB) /* of the buffer under test: a few pages, since emulated transfers are slow */
#else
#define SIZE (256 * KIB)
#endif

/* A driver is one file that ends with DRIVER(...). */
struct driver {
    const char *name;
    void (*open)(void);
    /* Registers SIZE bytes. NULL if that is refused. */
    void *(*hold)(char *buffer, bool send_only);
    /* Whether a transfer through the region delivers what the buffer holds now. */
    bool (*carries)(void *region, const char *buffer);
    void (*let_go)(void *region);
    /* Makes no call that fimrc could take as a cue to close something. */
    long (*pinned_kib)(void);
    /* Optional: slow work that the ways' processes can inherit. */
    void (*prepare)(void);
};

void add_driver(const struct driver *driver);

#define DRIVER(...)                                                                                          \
    __attribute__((constructor)) static void add_this_driver(void)                                           \
    {                                                                                                        \
        static const struct driver driver = {__VA_ARGS__};                                                   \
        add_driver(&driver);                                                                                 \
    }

enum trait {
    PLAIN = 0,
    UNCACHEABLE = 1,  /* the memory need not be cached */
    SHARED = 2,       /* likewise, unless FIMRC_SHARED_MEMORY is set */
    TRUNCATES = 4,    /* what that option's user promises not to do */
    SAME_PAGES = 8,   /* even a cache that watches nothing may get it right */
    AROUND_LIBC = 16, /* only userfaultfd sees the pages go */
    NO_ARRIVAL = 32,  /* and no hook sees the new ones come */
    BY_FREE = 64,
    READ_ONLY = 128,
    ALONE = 256, /* needs a process to itself, as BY_FREE does */
};

void add_way(const char *name, void (*run)(void), unsigned traits);

#define WAY(name, traits)                                                                                    \
    static void way_##name(void);                                                                            \
    __attribute__((constructor)) static void add_##name(void)                                                \
    {                                                                                                        \
        add_way(#name, way_##name, traits);                                                                  \
    }                                                                                                        \
    static void way_##name(void)

/* The steps of a way. One that finds a fault ends the process with the verdict. */

enum step_flags {
    NO_FILL = 1,        /* leave the pages untouched */
    SEND_ONLY = 2,      /* ask for no write access */
    REGISTER_FIRST = 4, /* register before filling, to keep a race's window short */
};

/* Fills the buffer, registers it, transfers it and closes the registration. Returns the buffer. */
char *first_use(char *buffer, int flags);
/* Marks the moment at which the old pages are gone. */
void released(void);
/* As first_use(), with other bytes. */
void second_use(char *buffer, int flags);
void must_be_refused(char *buffer);

enum verdict { OK, BROKEN, STALE, PINNED, UNCACHED, MISSED, SKIPPED, ALLOWED, HANG, CRASH, VERDICTS };
_Noreturn void conclude(enum verdict verdict, const char *why);

/* What an older kernel may lack. */
#define NEED(condition) ((condition) ? (void)0 : conclude(SKIPPED, "needs " #condition))
/* That an address is used again, which is never certain. If it is not, the way is retried with a note. */
#define HOPE(condition) ((condition) ? (void)0 : conclude(MISSED, #condition))

/* What drivers and ways share */

void *try_register(struct fid_domain *domain, char *start, size_t length, uint64_t access);
void close_region(void *region);
char *map_at(void *where, size_t length, int flags, int file);
char *map_anonymous(size_t length);
char *used_mapping(void);
char *page_above(void *address);
void reuse(char *buffer);
void refill_and_reuse(char *buffer, char *hole, size_t length);
int memory_file(size_t length);
char *attach_segment(void *where, int flags);
void *open_plugin(int flags);
void *run_on_stack(void *(*body)(void *), void *argument, size_t stack_size);

#endif
