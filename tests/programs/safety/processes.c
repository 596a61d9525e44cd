/* Forks, execs and exits. */
#include "tests/programs/safety/safety.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>

enum { CHILD_LIMIT_S = 40 };

static char *inherited;

/* A child's first write copies the pages, so an entry of its parent's would send the parent's bytes. */
static _Noreturn void check_in_child(void)
{
    alarm(CHILD_LIMIT_S);
    pin->settings->callback = NULL;
    EXPECT(is_cached(inherited));
    expect_noticed(replace_by_madvise, inherited);
    free(malloc(MAPPED_BLOCK));
    EXPECT_THAT(pin->counters->inherited_closes, ==, 0);
    _exit(0);
}

static void fork_and_check(void)
{
    pid_t child = fork();

    if (!child)
        check_in_child();
    await_child(child);
}

static void *fork_often(void *unused)
{
    for (int round = 0; round < 25; round++)
        fork_and_check();
    return NULL;
}

CASE(forks_among_busy_threads)
{
    open_pin();
    inherited = cached_mapping();
    start_churn();
    pthread_t other = spawn_thread(fork_often, NULL);
    fork_often(NULL);
    join_thread(other);
    stop_churn();
    EXPECT(is_cached(inherited));
    EXPECT_OK(munmap(inherited, SIZE));
    expect_nothing_pinned();
}

static enum pin_event moment;
static sem_t arrived, resume;

static void stall_once(enum pin_event event, void *start, size_t length)
{
    if (event != moment)
        return;
    pin->settings->callback = NULL;
    sem_post(&arrived);
    sem_wait(&resume);
}

static void *register_and_release(void *buffer)
{
    EXPECT(is_fresh(buffer));
    EXPECT_OK(munmap(buffer, SIZE));
    return NULL;
}

/* Only an open region stays pinned across a fork. */
static void hold_inherited(void)
{
    inherited = cached_mapping();
    must_register(domain, inherited, SIZE, LOCAL_RIGHTS);
}

/* At the last moment it is the reaper that stands inside the provider. */
CASE(forks_while_a_thread_is_inside_the_provider)
{
    open_pin();
    hold_inherited();
    EXPECT(!sem_init(&arrived, 0, 0) && !sem_init(&resume, 0, 0));
    for (moment = PIN_BEFORE_REGISTER; moment <= PIN_BEFORE_CLOSE; moment++) {
        pin->settings->callback = stall_once;
        pthread_t thread = spawn_thread(register_and_release, map_filled(SIZE + PAGE, 0) + PAGE);
        sem_wait(&arrived);
        fork_and_check();
        sem_post(&resume);
        join_thread(thread);
        EXPECT_SOON(pin->counters->live_regions == 1);
    }
}

static pid_t forked = -1;

static void fork_once(enum pin_event event, void *start, size_t length)
{
    pin->settings->callback = NULL;
    forked = fork();
}

/* As a signal handler might. Both processes then finish the miss. */
CASE(forks_from_inside_a_registration)
{
    open_pin();
    hold_inherited();
    pin->settings->callback = fork_once;
    register_and_release(map_filled(SIZE + PAGE, 0) + PAGE);
    if (!forked)
        check_in_child();
    await_child(forked);
    EXPECT_SOON(pin->counters->live_regions == 1);
}

/* No fork handler runs, and the child may use only what is safe in a signal handler. */
CASE(forks_around_libc)
{
    open_pin();
    inherited = cached_mapping();
    start_churn();
    for (int round = 0; round < 50; round++) {
        pid_t child = RAW(clone, SIGCHLD);
        if (!child)
            _exit(madvise(inherited, SIZE, MADV_DONTNEED) || munmap(inherited, SIZE));
        await_child(child);
    }
    stop_churn();
    EXPECT_THAT(pin->overlapping(inherited, SIZE), ==, 1);
    EXPECT(is_cached(inherited));
}

/* The program after an exec. */
CASE(inherits_nothing)
{
    sigset_t blocked = {0};

    EXPECT_THAT(find_descriptor(0, "userfaultfd"), ==, -1);
    EXPECT_THAT(find_descriptor(0, "/maps"), ==, -1);
    EXPECT_THAT(process_status("Threads"), ==, 1);
    EXPECT(!sigprocmask(SIG_BLOCK, NULL, &blocked) && sigisemptyset(&blocked));
}

static char *successor[] = {"/proc/self/exe", "inherits_nothing", NULL};

static void expect_parent_unharmed(void)
{
    stop_churn();
    EXPECT(is_cached(inherited));
    expect_noticed(replace_by_madvise, inherited);
}

static void replace_in_vfork_child(char *buffer)
{
    pid_t child = vfork();

    if (!child) {
        madvise(buffer, SIZE, MADV_DONTNEED);
        execv(*successor, successor);
        _exit(127);
    }
    await_child(child);
}

CASE(vforks)
{
    open_pin();
    inherited = cached_mapping();
    expect_noticed(replace_in_vfork_child, inherited);
    start_churn();
    expect_noticed(replace_in_vfork_child, inherited);
    expect_parent_unharmed();
}

CASE(spawns)
{
    pid_t child;

    open_pin();
    inherited = cached_mapping();
    start_churn();
    EXPECT_OK(posix_spawn(&child, *successor, NULL, NULL, successor, environ));
    await_child(child);
    expect_parent_unharmed();
}

CASE(execs)
{
    open_pin();
    cached_mapping();
    start_churn();
    execv(*successor, successor);
    FAIL("exec failed");
}

/* glibc signals every thread, fimrc's too, and waits for each to answer. */
CASE(sets_its_group)
{
    open_pin();
    inherited = cached_mapping();
    start_churn();
    for (int round = 0; round < 10; round++)
        EXPECT_OK(setgid(getgid()));
    expect_parent_unharmed();
}

static _Noreturn void become_daemon(int verdict)
{
    pid_t founder = getpid();

    open_pin();
    inherited = cached_mapping();
    EXPECT_OK(daemon(0, 1));
    alarm(CHILD_LIMIT_S);
    EXPECT_THAT(dup2(verdict, 3), ==, 3);
    closefrom(4);
    EXPECT_SOON(getppid() != founder);
    EXPECT(is_cached(inherited));
    expect_noticed(argument_is(0, "watched") ? replace_by_asm : replace_by_madvise, inherited);
    _exit(write(3, "", 1) != 1);
}

CASE(daemonises)
{
    int verdict[2];
    char byte;

    if (argument_is(0, "watched"))
        need_userfaultfd();
    EXPECT_OK(pipe(verdict));
    pid_t founder = fork();
    if (!founder)
        become_daemon(verdict[1]);
    close(verdict[1]);
    await_child(founder);
    EXPECT_THAT(read(verdict[0], &byte, 1), ==, 1);
}

static void *exit_now(void *unused)
{
    exit(0);
}

CASE(exits_while_threads_register)
{
    Dl_info provider;

    open_pin();
    /* libfabric's destructor would unload the provider under the threads, with fimrc or without. */
    EXPECT(dladdr(pin, &provider) && dlopen(provider.dli_fname, RTLD_NOW | RTLD_NODELETE));
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (!child) {
            alarm(CHILD_LIMIT_S);
            start_churn();
            sleep_ms(round / 2);
            if (round % 2)
                join_thread(spawn_thread(exit_now, NULL));
            exit(0);
        }
        await_child(child);
    }
}

static void *outlive(void *main_thread)
{
    join_thread(*(pthread_t *)main_thread);
    if (!domain)
        open_pin();
    expect_cache_at_work(argument_is(1, "watched") ? replace_by_asm : replace_by_madvise);
    cached_mapping();
    return NULL;
}

/* The process must end with its last thread of its own. "alone", "before" or "after" it first registers. */
CASE(ends_its_main_thread)
{
    static pthread_t main_thread;

    if (argument_is(1, "watched"))
        need_userfaultfd();
    main_thread = pthread_self();
    if (!argument_is(0, "before")) {
        open_pin();
        cached_mapping();
    }
    if (!argument_is(0, "alone"))
        spawn_thread(outlive, &main_thread);
    pthread_exit(NULL);
}
