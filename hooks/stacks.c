/*
 * Threads' stacks. They look like any anonymous mapping, yet glibc discards and reuses their pages unseen. A
 * thread's descriptor lies at the top of its stack, so one address a thread marks them all.
 */
#include "hooks/internal.h"

#include <errno.h>
#include <link.h>

enum { MAX_THREADS = 1 << 15, STARTING = 1 };

struct thread {
    _Atomic uintptr_t top; /* 0 for a free slot */
    void *(*routine)(void *);
    void *argument;
};

static struct thread threads[MAX_THREADS];
static _Atomic uint32_t threads_used;
static atomic_bool overflowed;
static pthread_key_t exit_key;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static __thread struct thread *own_thread;

static void forget_thread(void *thread)
{
    ((struct thread *)thread)->top = 0;
    own_thread = NULL;
}

static void create_exit_key(void)
{
    if (pthread_key_create(&exit_key, forget_thread) != 0)
        overflowed = true;
}

static void *start_thread(void *argument)
{
    struct thread *thread = argument;

    own_thread = thread;
    thread->top = (uintptr_t)pthread_self();
    if (hooks_armed)
        kinds_forget((struct range){thread->top, thread->top + 1});
    pthread_setspecific(exit_key, thread);
    return thread->routine(thread->argument);
}

static struct thread *claim_thread(void)
{
    for (uint32_t i = 0; i < MAX_THREADS; i++) {
        uintptr_t expected = 0;
        if (peek(threads[i].top) || !atomic_compare_exchange_strong(&threads[i].top, &expected, STARTING))
            continue;
        for (uint32_t used = threads_used; used <= i;)
            atomic_compare_exchange_weak(&threads_used, &used, i + 1);
        return &threads[i];
    }
    overflowed = true;
    return NULL;
}

/* A stack that the program supplies is ordinary memory, which only the program gives back. */
static bool has_own_stack(const pthread_attr_t *attributes)
{
    void *base = NULL;
    size_t size = 0;
    return attributes && pthread_attr_getstack(attributes, &base, &size) == 0 && (uintptr_t)base + size != 0;
}

EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*routine)(void *),
                          void *argument)
{
    if (!next_find())
        return EAGAIN;
    pthread_once(&exit_key_once, create_exit_key);

    struct thread *thread = overflowed || has_own_stack(attributes) ? NULL : claim_thread();
    if (!thread)
        return next_calls.pthread_create(id, attributes, routine, argument);
    thread->routine = routine;
    thread->argument = argument;
    const int error = next_calls.pthread_create(id, attributes, start_thread, thread);
    if (error)
        thread->top = 0;
    return error;
}

#ifdef __aarch64__
static int add_tls_size(struct dl_phdr_info *object, size_t size, void *total)
{
    (void)size;
    for (uint32_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
    return 0;
}
#endif

/* How far a stack's mapping goes on above the descriptor. On aarch64 the thread-local variables lie there. */
static size_t headroom(void)
{
    static _Atomic size_t known;
    size_t size = 4096;

    if (peek(known))
        return peek(known);
#ifdef __aarch64__
    size += 4096; /* glibc's reserve for libraries loaded later */
    dl_iterate_phdr(add_tls_size, &size);
#endif
    poke(known, size);
    return size;
}

/* The mapping may go on above the stack, where the kernel has merged it with a neighbour. */
static bool under(uintptr_t top, struct range range, struct range mapping)
{
    return top >= mapping.start && top < mapping.end &&
           range.start < (smaller(top + headroom(), mapping.end) & -sys_page_size());
}

bool stacks_overlap(struct range range, struct range mapping)
{
    /* libc starts some threads without coming through pthread_create. */
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0), self = (uintptr_t)pthread_self();
    if (!own_thread && frame >= mapping.start && frame < self && frame < range.end &&
        under(self, range, mapping))
        return true;
    for (uint32_t i = 0; i < threads_used; i++)
        if (under(threads[i].top, range, mapping))
            return true;
    return false;
}

bool stacks_all_known(void)
{
    return !peek(overflowed);
}

void stacks_forked(void)
{
    for (uint32_t i = 0; i < threads_used; i++)
        if (&threads[i] != own_thread)
            threads[i].top = 0;
}
