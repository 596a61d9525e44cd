#include "hooks/watch/stacks.h"

#include "base/assert.h"
#include "base/fork.h"
#include "base/syscall.h"
#include "hooks/watch/config.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/next.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>

enum { MAX_THREADS = 1 << 15, DESCRIPTOR_ROOM = 4096 };
enum { SLOT_FREE = 0, SLOT_STARTING = 1 };

struct thread {
    _Atomic uintptr_t descriptor; /* The thread's pthread_self(), or else SLOT_FREE or SLOT_STARTING. */
    void *(*routine)(void *);
    void *argument;
    atomic_bool program_supplied; /* The stack is ordinary memory, which only the program gives back. */
};

/* A child inherits these, because the thread that forks keeps its stack and its slot. */
static INHERITED struct thread threads[MAX_THREADS];
static INHERITED _Atomic uint32_t threads_used;
static __thread struct thread *own_thread;

static INHERITED atomic_bool recording_stopped;
static PER_PROCESS atomic_bool slot_claimed_here;
static INHERITED pthread_key_t exit_key;
static INHERITED pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;

/* How far a stack's mapping goes on above the descriptor. On aarch64 the thread-local variables lie there. */
static INHERITED _Atomic size_t headroom = DESCRIPTOR_ROOM;

/* This buffer would not fit on a small stack. `known_mappings_lock` guards it. */
static INHERITED _Alignas(struct dirent64) char task_entries[4096];

/* The mapping that holds the calling thread's stack changes its kind when the thread starts and ends. */
static void forget_own_mapping(void)
{
    const uintptr_t descriptor = (uintptr_t)pthread_self();

    if (hooks_armed)
        known_mappings_forget((struct range){descriptor, descriptor + 1});
}

static void end_thread(void *argument)
{
    struct thread *thread = argument;

    thread->descriptor = SLOT_FREE;
    own_thread = NULL;
    forget_own_mapping();
}

static void create_exit_key(void)
{
    if (pthread_key_create(&exit_key, end_thread) != 0)
        recording_stopped = true;
}

static void *start_thread(void *argument)
{
    struct thread *thread = argument;

    own_thread = thread;
    thread->descriptor = (uintptr_t)pthread_self();
    forget_own_mapping();
    pthread_setspecific(exit_key, thread);
    return thread->routine(thread->argument);
}

static struct thread *claim_slot(void)
{
    if (recording_stopped)
        return NULL;
    store_relaxed(slot_claimed_here, true);
    for (uint32_t i = 0; i < MAX_THREADS; i++) {
        uintptr_t expected = SLOT_FREE;

        if (load_relaxed(threads[i].descriptor) != SLOT_FREE)
            continue;
        if (atomic_compare_exchange_strong(&threads[i].descriptor, &expected, SLOT_STARTING)) {
            atomic_raise_to(&threads_used, i + 1);
            return &threads[i];
        }
    }
    recording_stopped = true;
    return NULL;
}

static bool supplies_stack(const pthread_attr_t *attributes)
{
    void *base = NULL;
    size_t size = 0;

    if (!attributes || pthread_attr_getstack(attributes, &base, &size) != 0)
        return false;
    /* glibc keeps the top of the stack, and works out the base from that even when the top is NULL. */
    return (uintptr_t)base + size != 0;
}

EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*routine)(void *),
                          void *argument)
{
    if (!next_find())
        return EAGAIN;
    pthread_once(&exit_key_once, create_exit_key);

    struct thread *thread = claim_slot();
    if (!thread)
        return next_calls.pthread_create(id, attributes, routine, argument);
    thread->program_supplied = supplies_stack(attributes);
    thread->routine = routine;
    thread->argument = argument;

    const int error = next_calls.pthread_create(id, attributes, start_thread, thread);
    if (error)
        thread->descriptor = SLOT_FREE;
    return error;
}

/*
 * A child of _Fork or clone gets here late, perhaps when it has threads of its own, whose slots must not be
 * freed. It then keeps its parent's records too, which only means that their stacks are not cached. Before
 * the hooks are armed the kernel does not wipe `slot_claimed_here`, so that cannot be told.
 */
static void free_slots_of_parent(void)
{
    if (!hooks_armed || slot_claimed_here)
        return;

    const bool is_forking_thread = SYS(gettid, 0) == SYS(getpid, 0);
    if (!is_forking_thread)
        return;
    for (uint32_t i = 0; i < threads_used; i++)
        if (&threads[i] != own_thread)
            threads[i].descriptor = SLOT_FREE;
}
AFTER_FORK(free_slots_of_parent);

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
    enum { STATIC_TLS_SURPLUS = 1664 }; /* glibc reserves this for libraries that are loaded later. */
    size_t size = DESCRIPTOR_ROOM + STATIC_TLS_SURPLUS;

    dl_iterate_phdr(add_tls_size, &size);
    headroom = size;
#endif
}

/*
 * Returns where the stack with this descriptor ends, or 0 if it is not in the mapping. The mapping may go on
 * above the stack, if the kernel has merged it with a neighbour.
 */
static uintptr_t end_of_stack(uintptr_t descriptor, struct range mapping)
{
    if (descriptor < mapping.start || descriptor >= mapping.end)
        return 0;
    return min_u64(descriptor + load_relaxed(headroom), mapping.end) & -sys_page_size();
}

static bool is_in_recorded_descriptor(uintptr_t address)
{
    for (uint32_t i = 0; i < threads_used; i++)
        if (address - threads[i].descriptor < DESCRIPTOR_ROOM)
            return true;
    return false;
}

/* Returns 0 for "." and "..". */
static long parse_thread_id(const char *name)
{
    long id = 0;

    for (; *name >= '0' && *name <= '9'; name++)
        id = id * 10 + (*name - '0');
    return id;
}

/*
 * libc starts some threads, such as C11's and a timer's, without calling pthread_create. But the kernel knows
 * an address in every thread's descriptor, which is that of its list of robust mutexes.
 */
static uintptr_t end_of_unrecorded_stack(long id, struct range mapping)
{
    uintptr_t robust_list = 0;
    size_t size;

    if (!id || SYS(get_robust_list, id, &robust_list, &size) != 0)
        return 0;

    const uintptr_t end = end_of_stack(robust_list, mapping);
    if (!end)
        return 0;
    /* The main thread's descriptor does not lie on its stack. */
    if (id == SYS(getpid, 0) || is_in_recorded_descriptor(robust_list))
        return 0;
    return end;
}

uintptr_t stacks_end_in(struct range mapping)
{
    const long fd = SYS(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uintptr_t end = 0;
    long got;

    ASSERT(known_mappings_locked());
    if (fd < 0)
        return mapping.end;
    for (uint32_t i = 0; i < threads_used; i++)
        if (!threads[i].program_supplied)
            end = max_u64(end, end_of_stack(threads[i].descriptor, mapping));
    while ((got = SYS(getdents64, fd, task_entries, sizeof task_entries)) > 0) {
        for (long offset = 0; offset < got;) {
            const char *entry = &task_entries[offset];
            const long id = parse_thread_id(entry + offsetof(struct dirent64, d_name));

            end = max_u64(end, end_of_unrecorded_stack(id, mapping));
            offset += ((const struct dirent64 *)entry)->d_reclen;
        }
    }
    SYS(close, fd);
    return end;
}
