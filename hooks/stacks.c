/*
 * Threads' stacks. They look like any anonymous mapping, yet glibc discards and reuses their pages unseen. A
 * thread's descriptor lies at the top of its stack, so one address a thread marks them all.
 */
#include "hooks/internal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>

enum { MAX_THREADS = 1 << 15, STARTING = 1, DESCRIPTOR_ROOM = 4096 };

struct thread {
    _Atomic uintptr_t top; /* 0 for a free slot */
    void *(*routine)(void *);
    void *argument;
    atomic_bool supplied; /* the stack is ordinary memory, which only the program gives back */
};

static struct thread threads[MAX_THREADS];
static _Atomic uint32_t threads_used;
static atomic_bool overflowed;
static pthread_key_t exit_key;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static __thread struct thread *own_thread;
/* How far a stack's mapping goes on above the descriptor. On aarch64 the thread-local variables lie there. */
static _Atomic size_t headroom = DESCRIPTOR_ROOM;

static void forget_own_stack(void)
{
    if (hooks_armed)
        kinds_forget((struct range){(uintptr_t)pthread_self(), (uintptr_t)pthread_self() + 1});
}

static void forget_thread(void *thread)
{
    ((struct thread *)thread)->top = 0;
    own_thread = NULL;
    forget_own_stack();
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
    forget_own_stack();
    pthread_setspecific(exit_key, thread);
    return thread->routine(thread->argument);
}

static struct thread *claim_thread(void)
{
    for (uint32_t i = 0; i < MAX_THREADS; i++) {
        uintptr_t expected = 0;
        if (peek(threads[i].top) || !atomic_compare_exchange_strong(&threads[i].top, &expected, STARTING))
            continue;
        raise_to_at_least(&threads_used, i + 1);
        return &threads[i];
    }
    overflowed = true;
    return NULL;
}

static bool supplies_stack(const pthread_attr_t *attributes)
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

    struct thread *thread = overflowed ? NULL : claim_thread();
    if (!thread)
        return next_calls.pthread_create(id, attributes, routine, argument);
    thread->supplied = supplies_stack(attributes);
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

void stacks_init(void)
{
#ifdef __aarch64__
    size_t size = DESCRIPTOR_ROOM + 1664; /* glibc's reserve for libraries loaded later */
    dl_iterate_phdr(add_tls_size, &size);
    headroom = size;
#endif
}

/* The mapping may go on above the stack, where the kernel has merged it with a neighbour. */
static uintptr_t end_of_stack(uintptr_t top, struct range mapping)
{
    return top >= mapping.start && top < mapping.end
               ? smaller(top + peek(headroom), mapping.end) & -sys_page_size()
               : 0;
}

/* `inside` is an address in a thread's descriptor. */
static bool is_recorded(uintptr_t inside)
{
    for (uint32_t i = 0; i < threads_used; i++)
        if (inside - threads[i].top < DESCRIPTOR_ROOM)
            return true;
    return false;
}

/*
 * libc starts some threads, such as C11's and a timer's, without coming through pthread_create. But the
 * kernel knows an address in every thread's descriptor: that of its list of robust mutexes.
 */
static uintptr_t end_of_unrecorded(const char *id_text, struct range mapping)
{
    uintptr_t inside = 0;
    size_t size;
    long id = 0;

    for (; *id_text >= '0' && *id_text <= '9'; id_text++)
        id = id * 10 + (*id_text - '0');
    if (!id || SYS(get_robust_list, id, &inside, &size) != 0 || !end_of_stack(inside, mapping))
        return 0;
    return id == SYS(getpid, 0) || is_recorded(inside) ? 0 : end_of_stack(inside, mapping);
}

uintptr_t stacks_end_in(struct range mapping)
{
    static _Alignas(struct dirent64) char names[4096];
    const long fd = SYS(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uintptr_t end = 0;

    if (fd < 0)
        return mapping.end;
    for (uint32_t i = 0; i < threads_used; i++)
        end = threads[i].supplied ? end : larger(end, end_of_stack(threads[i].top, mapping));
    for (long got; (got = SYS(getdents64, fd, names, sizeof names)) > 0;)
        for (long at = 0; at < got; at += ((const struct dirent64 *)&names[at])->d_reclen)
            end = larger(end, end_of_unrecorded(&names[at] + offsetof(struct dirent64, d_name), mapping));
    SYS(close, fd);
    return end;
}

void stacks_forked(void)
{
    for (uint32_t i = 0; i < threads_used; i++)
        if (&threads[i] != own_thread)
            threads[i].top = 0;
}
