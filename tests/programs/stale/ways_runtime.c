/*
 * Memory that libc and the loader give back by themselves: stacks and libraries. Whether a stack is cached
 * depends on the rights that a driver needs, so the `layers` suite checks that it is.
 */
#include "tests/programs/stale/stale.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <threads.h>

static char *on_stack;

static void use_in_turn(char *buffer)
{
    if (!on_stack) {
        on_stack = first_use(buffer, 0);
        return;
    }
    HOPE(buffer == on_stack);
    on_stack = NULL;
    second_use(buffer, 0);
}

static void *use_own_stack(void *unused)
{
    char space[2 * SIZE];

    use_in_turn(page_above(space));
    return NULL;
}

static void twice_on_stack(size_t stack_size)
{
    run_on_stack(use_own_stack, NULL, stack_size);
    released();
    run_on_stack(use_own_stack, NULL, stack_size);
}

WAY(stack_cached, UNCACHEABLE)
{
    twice_on_stack(2 * MIB);
}

/* Too large for glibc's cache of stacks. */
WAY(stack_unmapped, UNCACHEABLE)
{
    twice_on_stack(128 * MIB);
}

/* Locking part of a stack splits its mapping, and the buffer lies in another piece than the descriptor. */
static void *use_below_a_split(void *unused)
{
    char space[3 * SIZE];

    EXPECT_OK(mlock(page_above(space) + 2 * SIZE, 1));
    use_in_turn(page_above(space));
    return NULL;
}

WAY(stack_split, UNCACHEABLE | ALONE)
{
    run_on_stack(use_below_a_split, NULL, 2 * MIB);
    released();
    run_on_stack(use_below_a_split, NULL, 2 * MIB);
}

/* glibc gives the second and third threads the stack of the first, which is larger than they asked for. */
WAY(stack_larger_than_asked_for, UNCACHEABLE | ALONE)
{
    run_on_stack(use_own_stack, NULL, 3 * MIB);
    released();
    run_on_stack(use_own_stack, NULL, MIB);
    released();
    twice_on_stack(MIB + 1000);
}

static pthread_key_t late_key;

static void use_stack_late(void *unused)
{
    use_own_stack(NULL);
}

static void *leave_it_to_a_destructor(void *unused)
{
    EXPECT_OK(pthread_setspecific(late_key, &late_key));
    return NULL;
}

/* This destructor runs after fimrc's own. */
WAY(stack_in_a_late_destructor, UNCACHEABLE | ALONE)
{
    EXPECT_OK(pthread_key_create(&late_key, use_stack_late));
    run_on_stack(leave_it_to_a_destructor, NULL, 2 * MIB);
    released();
    run_on_stack(leave_it_to_a_destructor, NULL, 2 * MIB);
}

WAY(stack_of_the_main_thread, UNCACHEABLE | ALONE)
{
    char space[2 * SIZE];
    char *buffer = first_use(page_above(space), 0);

    EXPECT_OK(madvise(buffer, SIZE, MADV_DONTNEED));
    reuse(buffer);
}

static sem_t offered, used;
static char *offer;
static bool split_lent_stack;

static int lend_stack(void *unused)
{
    char space[3 * SIZE];

    offer = page_above(space);
    if (split_lent_stack)
        EXPECT_OK(mlock(offer + 2 * SIZE, 1));
    sem_post(&offered);
    sem_wait(&used);
    return 0;
}

static void *lend_posix_stack(void *unused)
{
    lend_stack(NULL);
    return NULL;
}

static void borrow_stack(void)
{
    sem_wait(&offered);
    use_in_turn(offer);
    sem_post(&used);
}

static void prepare_loan(void)
{
    EXPECT(!sem_init(&offered, 0, 0) && !sem_init(&used, 0, 0));
}

static void borrow_from_posix_thread(void)
{
    pthread_t thread = spawn_thread(lend_posix_stack, NULL);

    borrow_stack();
    join_thread(thread);
    released();
}

/* thrd_create does not go through pthread_create. */
static void borrow_from_c11_thread(void)
{
    thrd_t thread;

    EXPECT(thrd_create(&thread, lend_stack, NULL) == thrd_success);
    borrow_stack();
    EXPECT(thrd_join(thread, NULL) == thrd_success);
    released();
}

WAY(stack_of_another_thread, UNCACHEABLE)
{
    prepare_loan();
    borrow_from_posix_thread();
    borrow_from_posix_thread();
}

WAY(stack_of_a_c11_thread, UNCACHEABLE)
{
    prepare_loan();
    borrow_from_c11_thread();
    borrow_from_c11_thread();
}

WAY(stack_split_of_a_c11_thread, UNCACHEABLE | ALONE)
{
    prepare_loan();
    split_lent_stack = true;
    borrow_from_c11_thread();
    borrow_from_c11_thread();
}

/* glibc hands the same stack on, so what was learnt of it under its first thread is out of date. */
WAY(stack_passed_to_a_c11_thread, UNCACHEABLE | ALONE)
{
    prepare_loan();
    borrow_from_posix_thread();
    on_stack = NULL;
    borrow_from_c11_thread();
    borrow_from_c11_thread();
}

static _Atomic long timer_thread;

static void lend_timer_stack(union sigval unused)
{
    timer_thread = syscall(SYS_gettid);
    lend_stack(NULL);
}

/* libc starts a thread for each expiry, with no call that a hook could see. */
WAY(stack_of_a_timer_thread, UNCACHEABLE)
{
    struct sigevent expiry = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = lend_timer_stack};
    timer_t timer;

    prepare_loan();
    EXPECT_OK(timer_create(CLOCK_MONOTONIC, &expiry, &timer));
    for (int turn = 0; turn < 2; turn++) {
        EXPECT_OK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL));
        borrow_stack();
        EXPECT_SOON(syscall(SYS_tgkill, getpid(), timer_thread, 0) != 0);
        released();
    }
}

/* The start of a library's zeroed data shares a page with its file; the rest is anonymous. */
static char *library_buffer(void *plugin)
{
    return page_above(dlsym(plugin, "plugin_buffer")) + PAGE;
}

WAY(dlclose, ALONE)
{
    void *plugin = open_plugin(0);
    char *buffer = first_use(library_buffer(plugin), 0);

    EXPECT_OK(dlclose(plugin));
    released();
    HOPE(library_buffer(open_plugin(0)) == buffer);
    second_use(buffer, 0);
}

/* A discard brings back the bytes of the file. */
WAY(static_data, ALONE)
{
    static char initialised[2 * SIZE] = {1};
    char *buffer = first_use(page_above(initialised), 0);

    EXPECT_OK(madvise(buffer, SIZE, MADV_DONTNEED));
    reuse(buffer);
}

/* Before Linux 6.7 userfaultfd cannot watch this data, and it is not cached. */
WAY(static_data_unloaded, UNCACHEABLE | ALONE)
{
    void *plugin = open_plugin(0);
    char *buffer = first_use(page_above(dlsym(plugin, "plugin_data")), 0);

    EXPECT_OK(dlclose(plugin));
    released();
    HOPE(page_above(dlsym(open_plugin(0), "plugin_data")) == buffer);
    second_use(buffer, 0);
}

/* The mount is made in a namespace of this process's own. */
static int deleted_huge_file(void)
{
    char path[] = "/tmp/heap.XXXXXX";

    NEED(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    NEED(mount("none", "/tmp", "hugetlbfs", 0, NULL) == 0);

    const int file = mkstemp(path);
    EXPECT(file >= 0 && unlink(path) == 0);
    return file;
}

/* libhugetlbfs makes its heap like this. */
WAY(munmap_hugetlbfs_heap, ALONE)
{
    const int file = deleted_huge_file();
    char *buffer = map_at(NULL, 2 * MIB, MAP_PRIVATE, file);

    NEED(buffer);
    first_use(buffer, 0);
    EXPECT_OK(munmap(buffer, 2 * MIB));
    released();
    HOPE(map_at(buffer, 2 * MIB, MAP_PRIVATE, file) == buffer);
    second_use(buffer, 0);
}
