/* What a hit may not do, and what threads may do with one another's registrations. */
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (16 * KIB)

enum { BUFFERS = 50, THREADS = 8, ROUNDS = 2000 };

static struct link opened;
static char *buffers;
static __thread long allocations;

/* The program's own definitions come before the preload's, so they see fimrc's calls too. */
#define COUNTED(type, name, parameters, arguments)                                                           \
    type name parameters                                                                                     \
    {                                                                                                        \
        static type(*next) parameters;                                                                       \
        if (!next)                                                                                           \
            next = dlsym(RTLD_NEXT, #name);                                                                  \
        allocations++;                                                                                       \
        return next arguments;                                                                               \
    }
COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *block, size_t size), (block, size))
COUNTED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNTED(int, posix_memalign, (void **block, size_t alignment, size_t size), (block, alignment, size))

static void start(void)
{
    opened = open_link("pin");
    buffers = map_filled(2 * SIZE * BUFFERS, 'A');
}

/* An exact request with remote rights and a covered local one, on each buffer. */
static void visit_buffers(void)
{
    for (size_t i = 0; i < BUFFERS; i++) {
        char *buffer = buffers + 2 * SIZE * i;

        register_and_close(opened.domain, buffer, SIZE, i % 2 ? REMOTE_RIGHTS : LOCAL_RIGHTS);
        if (i % 2 == 0)
            register_and_close(opened.domain, buffer + 100, KIB, FI_SEND);
    }
}

static void report_system_call(int signal, siginfo_t *info, void *context)
{
    FAIL("a hit made system call %d", info->si_syscall);
}

static void forbid_system_calls(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, STDERR_FILENO, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };

    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = report_system_call, .sa_flags = SA_SIGINFO}, NULL);
    filter_system_calls(code, sizeof code / sizeof *code);
}

CASE(is_silent)
{
    start();
    allocations = 0;
    visit_buffers();
    EXPECT_THAT(allocations, >=, BUFFERS); /* the provider's, which shows that the count works */
    visit_buffers();

    uint64_t calls = pin->counters->calls;
    allocations = 0;
    forbid_system_calls();
    errno = EDOM;
    for (int round = 0; round < ROUNDS; round++)
        visit_buffers();
    EXPECT_THAT(errno, ==, EDOM);
    EXPECT_THAT(allocations, ==, 0);
    EXPECT_THAT(pin->counters->calls, ==, calls);
    _exit(0);
}

static sem_t frozen, thawed;
static _Atomic long laps;

static void freeze(int signal)
{
    sem_post(&frozen);
    while (sem_wait(&thawed))
        ;
}

static void *hit_for_ever(void *unused)
{
    for (;; laps++)
        visit_buffers();
    return NULL;
}

/*
 * If hits shared a lock, the other thread would sooner or later be stopped holding it, and this would hang.
 */
CASE(waits_for_no_other_thread)
{
    pthread_t other;

    start();
    visit_buffers();
    sem_init(&frozen, 0, 0);
    sem_init(&thawed, 0, 0);
    signal(SIGUSR1, freeze);
    EXPECT_OK(pthread_create(&other, NULL, hit_for_ever, NULL));
    EXPECT_SOON(laps > 3);
    for (int round = 0; round < 100; round++) {
        long before = laps;

        EXPECT_SOON(laps > before);
        pthread_kill(other, SIGUSR1);
        while (sem_wait(&frozen))
            ;
        visit_buffers();
        sem_post(&thawed);
    }
    EXPECT_THAT(pin->counters->registrations, <=, 2 * BUFFERS);
    _exit(0);
}

static void *on_a_new_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    void *result;

    EXPECT_OK(pthread_create(&thread, NULL, run, argument));
    EXPECT_OK(pthread_join(thread, &result));
    return result;
}

static void *register_there(void *buffer)
{
    return must_register(opened.domain, buffer, SIZE, LOCAL_RIGHTS);
}

static void *close_there(void *region)
{
    must_close(region);
    return NULL;
}

CASE(may_be_closed_on_another_thread)
{
    start();
    for (int round = 0; round < 20; round++) {
        on_a_new_thread(close_there, register_there(buffers));
        close_there(on_a_new_thread(register_there, buffers));
        on_a_new_thread(close_there, on_a_new_thread(register_there, buffers));
    }
    EXPECT_THAT(pin->counters->registrations, ==, 1);

    struct fid_mr *held = register_there(buffers);
    EXPECT_OK(munmap(buffers, SIZE));
    sleep_ms(50);
    EXPECT_THAT(pin->counters->live_regions, ==, 1);
    on_a_new_thread(close_there, held);
    EXPECT(wait_for_unpin(buffers, SIZE));
    close_link(&opened);
}

static void *pass_regions_on(void *unused)
{
    static struct fid_mr *baton;

    for (size_t round = 0; round < ROUNDS; round++) {
        char *buffer = buffers + 2 * SIZE * (round % BUFFERS);
        struct fid_mr *region = register_there(buffer);

        EXPECT(round % 16 || pin_matches(region, buffer, KIB));
        if ((region = __atomic_exchange_n(&baton, region, __ATOMIC_ACQ_REL)))
            must_close(region);
    }
    struct fid_mr *last = __atomic_exchange_n(&baton, NULL, __ATOMIC_ACQ_REL);
    return last ? close_there(last) : NULL;
}

CASE(is_shared_among_threads)
{
    pthread_t threads[THREADS];

    start();
    for (int i = 0; i < THREADS; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, pass_regions_on, NULL));
    for (int i = 0; i < THREADS; i++)
        EXPECT_OK(pthread_join(threads[i], NULL));
    EXPECT_THAT(pin->counters->registrations, <=, THREADS * BUFFERS);
    close_link(&opened);
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
}

/* As without fimrc, the child's close destroys the parent's registration, which must then not be served. */
CASE(a_child_may_close_what_it_held)
{
    int status;

    start();
    struct fid_mr *region = must_register(opened.domain, buffers, SIZE, LOCAL_RIGHTS);
    if (!fork()) {
        must_close(region);
        close_link(&opened);
        _exit(0);
    }
    EXPECT(wait(&status) > 0);
    EXPECT_THAT(status, ==, 0);
    must_close(region);
    EXPECT(transfer_carries(opened.domain, buffers, SIZE, LOCAL_RIGHTS, 'Q'));
}

CASE(is_not_inherited)
{
    int status;

    start();
    EXPECT(transfer_carries(opened.domain, buffers, SIZE, LOCAL_RIGHTS, 'P'));
    if (!fork()) {
        struct link own = open_link("pin");

        for (int round = 0; round < 3; round++)
            EXPECT(transfer_carries(own.domain, buffers, SIZE, LOCAL_RIGHTS, 'C'));
        EXPECT_THAT(pin->counters->registrations, ==, 2);
        EXPECT_OK(munmap(buffers, SIZE));
        close_link(&own);
        EXPECT_THAT(pin->counters->inherited_closes, ==, 0);
        _exit(0);
    }
    EXPECT(wait(&status) > 0);
    EXPECT_THAT(status, ==, 0);
    EXPECT(transfer_carries(opened.domain, buffers, SIZE, LOCAL_RIGHTS, 'Q'));
    close_link(&opened);
}
