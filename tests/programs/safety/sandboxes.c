/* Programs that restrict themselves after fimrc has started: filters, limits, roots and locked memory. */
#include "tests/programs/safety/safety.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static long call_number(const char *name)
{
#define CALL(name)                                                                                           \
    {                                                                                                        \
#name, SYS_##name                                                                                    \
    }
    static const struct {
        const char *name;
        long number;
    } calls[] = {
        CALL(acct),        CALL(close),      CALL(fcntl),       CALL(fstat),           CALL(futex),
        CALL(getdents64),  CALL(ioctl),      CALL(membarrier),  CALL(get_robust_list), CALL(munmap),
        CALL(nanosleep),   CALL(newfstatat), CALL(openat),      CALL(ppoll),           CALL(read),
        CALL(sched_yield), CALL(tgkill),     CALL(userfaultfd),
    };

    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(calls[i].name, name) == 0)
            return calls[i].number;
    FAIL("%s is not in the list of calls", name);
}

/*
 * The filter is for every thread. It spares `read` on any descriptor but fimrc's, since the provider needs
 * it.
 */
static void answer_call(const char *name, uint32_t action, bool by_prctl)
{
    const bool is_read = strcmp(name, "read") == 0;
    struct sock_filter code[] = {
        LOAD(nr),       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call_number(name), is_read ? 0 : 2, 3),
        LOAD(args[0]),  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, find_descriptor(3, "userfaultfd"), 0, 1),
        RETURN(action), RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};

    EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    if (by_prctl)
        EXPECT_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    else
        EXPECT_OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter));
}

/* Each discard waits for the watcher, if that still has the buffer. */
static void carry_on(struct link link, char *buffers[3])
{
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 3; i++) {
            expect_noticed(replace_by_asm, buffers[i]);
            expect_noticed(replace_by_madvise, buffers[i]);
        }
    }
    EXPECT_SOON(other_threads_are_idle());
    close_link(&link);
    for (int i = 0; i < 3; i++)
        replace_by_asm(buffers[i]);
    _exit(0); /* The sandbox may leave no way to write a report. */
}

static struct link cache_two_of(char *buffers[3])
{
    need_userfaultfd();

    const struct link link = open_link("pin");
    domain = link.domain;
    for (int i = 0; i < 3; i++)
        buffers[i] = map_apart(SIZE);
    EXPECT(is_cached(buffers[0]) && is_cached(buffers[1]));
    return link;
}

/* The argument names a call. */
CASE(is_refused)
{
    char *buffers[3];
    const struct link link = cache_two_of(buffers);

    answer_call(argument(0, ""), SECCOMP_RET_ERRNO | EPERM, false);
    carry_on(link, buffers);
}

CASE(gives_up_its_descriptors)
{
    char *buffers[3];
    const struct link link = cache_two_of(buffers);

    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
    carry_on(link, buffers);
}

/* The arguments are a call, and "prctl" or "seccomp". */
CASE(would_be_killed_for)
{
    char *buffers[3];
    const struct link link = cache_two_of(buffers);

    answer_call(argument(0, ""), SECCOMP_RET_KILL_PROCESS, argument_is(1, "prctl"));
    EXPECT_THAT(is_cached(buffers[0]), ==, argument_is(0, "acct"));
    carry_on(link, buffers);
}

CASE(enters_its_sandbox_first)
{
    answer_call(argument(0, ""), SECCOMP_RET_KILL_PROCESS, true);
    open_pin();
    EXPECT(!is_cached(map_filled(SIZE, 0)));
}

static sem_t registered;

static void *register_and_stay(void *buffer)
{
    register_and_close(domain, buffer, SIZE, LOCAL_RIGHTS);
    sem_post(&registered);
    pause();
    return NULL;
}

static void start_small_threads(int count, char *buffer)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 * KIB);
    for (int i = 0; i < count; i++) {
        EXPECT_OK(pthread_create(&thread, &attributes, register_and_stay, buffer));
        sem_wait(&registered);
    }
}

static bool is_resident(char *page)
{
    unsigned char resident;

    EXPECT_OK(mincore(page, PAGE, &resident));
    return resident & 1;
}

/* The kernel refuses to discard a page that is locked. */
static void expect_locked(char *page, bool resident)
{
    EXPECT_THAT(is_resident(page), ==, resident);
    EXPECT_THAT(madvise(page, PAGE, MADV_DONTNEED), ==, -1);
}

/* Prints how many KiB became resident. The argument is "on_fault" or nothing. */
CASE(locks_all_its_memory)
{
    const bool on_fault = argument_is(0, "on_fault");
    char *untouched = mmap(NULL, PAGE, READ_WRITE, ANONYMOUS, -1, 0);

    open_pin();
    start_small_threads(32, map_filled(SIZE, 0));

    const long before = process_status("VmRSS");
    if (mlockall(MCL_CURRENT | MCL_FUTURE | (on_fault ? MCL_ONFAULT : 0)) != 0)
        skip_program("this process may not lock all its memory (%s)", strerror(errno));
    printf("%ld\n", process_status("VmRSS") - before);
    expect_locked(untouched, !on_fault);
    expect_locked(mmap(NULL, PAGE, READ_WRITE, ANONYMOUS, -1, 0), !on_fault);
}

/* Prints how many KiB count as locked. */
CASE(counts_what_it_locks)
{
    open_pin();
    EXPECT(is_fresh(map_filled(SIZE, 0)));
    if (mlockall(MCL_CURRENT) != 0)
        skip_program("this process may not lock all its memory (%s)", strerror(errno));
    printf("%ld\n", process_status("VmLck"));
}

static void *expect_a_locked_heap(void *unused)
{
    for (int i = 0; i < 100; i++)
        expect_locked((char *)((uintptr_t)malloc(32 * KIB) / PAGE * PAGE + PAGE), true);
    return NULL;
}

/* Its privileges let it pass the limit. */
CASE(locks_all_and_starts_a_thread)
{
    struct link link = open_link("pin");
    pthread_t thread;

    register_and_close(link.domain, map_filled(SIZE, 0), SIZE, LOCAL_RIGHTS);
    close_link(&link);
    EXPECT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){MIB, MIB}));
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        skip_program("this process may not lock all its memory (%s)", strerror(errno));
    EXPECT_OK(pthread_create(&thread, NULL, expect_a_locked_heap, NULL));
    EXPECT_OK(pthread_join(thread, NULL));
}

/* Prints the KiB of address space that it has with no argument. With one, that is its limit for mlockall. */
static void *end_at_once(void *unused)
{
    return NULL;
}

/* usage: locks_all_under_a_limit KIB [after_closing] */
CASE(locks_all_under_a_limit)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct rights[2];
    const rlim_t limit = number_argument(0, 0) * KIB;
    char *untouched = mmap(NULL, PAGE, READ_WRITE, ANONYMOUS, -1, 0);

    struct link link = open_link("pin");
    domain = link.domain;
    EXPECT(is_fresh(map_filled(SIZE, 0)));
    if (argument_is(1, "after_closing")) {
        join_thread(spawn_thread(end_at_once, NULL));
        close_link(&link);
    }
    printf("%ld\n", process_status("VmSize"));
    if (!limit)
        return;
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}) != 0)
        skip_program("the limit on locked memory cannot be raised (%s)", strerror(errno));
    EXPECT_OK(syscall(SYS_capget, &header, rights));
    rights->effective &= ~(1U << CAP_IPC_LOCK);
    EXPECT_OK(syscall(SYS_capset, &header, rights));
    EXPECT_OK(mlockall(MCL_CURRENT));
    expect_locked(untouched, true);
    EXPECT(mmap(NULL, limit, READ_WRITE, ANONYMOUS, -1, 0) != MAP_FAILED);
    EXPECT(mlockall(MCL_CURRENT) == -1 && errno == ENOMEM);
}
