/* Memory that libc and the loader give back by themselves: stacks and libraries. */
#include "tests/programs/stale/stale.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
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

static sem_t offered, used;
static char *offer;

static int lend_stack(void *unused)
{
    char space[2 * SIZE];

    offer = page_above(space);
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

/* glibc hands the same stack on, so what was learnt of it under its first thread is out of date. */
WAY(stack_passed_to_a_c11_thread, UNCACHEABLE | ALONE)
{
    prepare_loan();
    borrow_from_posix_thread();
    on_stack = NULL;
    borrow_from_c11_thread();
    borrow_from_c11_thread();
}

static void lend_timer_stack(union sigval unused)
{
    lend_stack(NULL);
}

/* libc starts a thread for each expiry, with no call that a hook could see. */
WAY(stack_of_a_timer_thread, UNCACHEABLE)
{
    struct sigevent expiry = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = lend_timer_stack};
    timer_t timer;

    prepare_loan();
    EXPECT_OK(timer_create(CLOCK_MONOTONIC, &expiry, &timer));
    long threads = process_status("Threads");
    for (int turn = 0; turn < 2; turn++) {
        EXPECT_OK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL));
        borrow_stack();
        EXPECT_SOON(process_status("Threads") == threads);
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
