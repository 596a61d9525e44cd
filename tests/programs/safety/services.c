/* Where fimrc's threads run, and when they end. */
#include "tests/programs/safety/safety.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>

static void expect_no_trace(long threads)
{
    EXPECT_THAT(process_status("Threads"), ==, threads);
    EXPECT_THAT(find_descriptor(3, "userfaultfd"), ==, -1);
}

/* Unsharing CLONE_THREAD does nothing, but like unsharing CLONE_NEWUSER it fails beside another thread. */
CASE(closes_its_last_fabric)
{
    char *buffer = map_filled(SIZE, 0);

    need_userfaultfd();
    for (int round = 0; round < 50; round++) {
        struct link first = open_link("pin"), second = open_link("pin");

        domain = second.domain;
        EXPECT(is_cached(buffer));
        close_link(&first);
        EXPECT_THAT(process_status("Threads"), ==, 3);
        expect_noticed(replace_by_asm, buffer);
        close_link(&second);
        EXPECT_OK(unshare(CLONE_THREAD));
        expect_no_trace(1);
        replace_by_asm(buffer);
    }
}

/* Skips the program unless it may use two cores, and returns the first or the second. */
static int core(int index)
{
    static cpu_set_t allowed;

    if (!CPU_COUNT(&allowed))
        EXPECT_OK(sched_getaffinity(0, sizeof allowed, &allowed));
    if (CPU_COUNT(&allowed) < 2)
        skip_program("needs two cores");
    for (int number = 0;; number++)
        if (CPU_ISSET(number, &allowed) && index-- == 0)
            return number;
}

static void stay_on(int number)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(number, &set);
    EXPECT_OK(sched_setaffinity(0, sizeof set, &set));
}

static void use_policy(int policy, int priority)
{
    if (sched_setscheduler(0, policy, &(struct sched_param){priority}) != 0)
        skip_program("this process may not choose its scheduling (%s)", strerror(errno));
}

static void *register_as_told(void *buffer)
{
    stay_on(core(0));
    if (argument_is(0, "idle")) {
        EXPECT_OK(setpriority(PRIO_PROCESS, 0, 19));
        use_policy(SCHED_IDLE, 0);
    } else if (!argument_is(0, "ordinary")) {
        use_policy(SCHED_FIFO, 10);
    }
    EXPECT(is_cached(buffer));
    return NULL;
}

static void expect_scheduling(pid_t thread)
{
    struct sched_param parameters;
    cpu_set_t cores;

    EXPECT_OK(sched_getaffinity(thread, sizeof cores, &cores));
    EXPECT(CPU_ISSET(core(0), &cores) && CPU_ISSET(core(1), &cores));
    if (argument_is(0, "ordinary") || argument_is(0, "idle")) {
        EXPECT_SOON(sched_getscheduler(thread) == SCHED_OTHER);
        EXPECT_SOON(getpriority(PRIO_PROCESS, thread) == getpriority(PRIO_PROCESS, 0));
    } else {
        EXPECT_OK(sched_getparam(thread, &parameters));
        EXPECT_THAT(parameters.sched_priority, >, 10);
    }
}

/* The argument says what the thread is: "ordinary", "idle", "real_time" or "real_time_later". */
CASE(registers_on_one_core)
{
    need_userfaultfd();
    if (argument_is(0, "idle") && geteuid())
        skip_program("only root may undo a lowered priority");
    core(0);
    open_pin();
    if (argument_is(0, "real_time_later"))
        EXPECT(is_cached(map_apart(SIZE)));
    join_thread(spawn_thread(register_as_told, map_apart(SIZE)));
    expect_scheduling(find_thread("fimrc-watcher"));
    expect_scheduling(find_thread("fimrc-reaper"));
}

static void *register_in_the_background(void *buffer)
{
    if (argument_is(0, "nice"))
        EXPECT_OK(setpriority(PRIO_PROCESS, 0, 19));
    else
        use_policy(SCHED_IDLE, 0);
    EXPECT(is_cached(buffer));
    return NULL;
}

static void lose_the_right_to_raise_priorities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];

    EXPECT_OK(syscall(SYS_capget, &header, sets));
    sets[0].effective &= ~(1U << CAP_SYS_NICE);
    EXPECT_OK(syscall(SYS_capset, &header, sets));
    EXPECT_OK(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}));
}

/* The process must have been started with a negative nice, which none of its new threads then gets. */
CASE(resets_the_priority_of_new_threads)
{
    use_policy(SCHED_OTHER | SCHED_RESET_ON_FORK, 0);
    if (getpriority(PRIO_PROCESS, 0) >= 0)
        skip_program("only root may raise its priority");
    lose_the_right_to_raise_priorities();
    open_pin();

    char *first = cached_mapping();
    const pid_t reaper = find_thread("fimrc-reaper");
    cached_mapping();
    EXPECT_THAT(find_thread("fimrc-reaper"), ==, reaper);
    EXPECT_THAT(pin->counters->live_regions, ==, 2);
    expect_noticed(replace_by_munmap, first);
}

/* The argument is "nice" or "idle". With no privilege, a thread cannot undo the priority that it inherits. */
CASE(registers_first_at_a_low_priority)
{
    static const char *const names[] = {"fimrc-watcher", "fimrc-reaper"};

    need_userfaultfd();
    lose_the_right_to_raise_priorities();
    open_pin();

    char *first = map_apart(SIZE);
    join_thread(spawn_thread(register_in_the_background, first));
    expect_cache_at_work(replace_by_asm);
    for (int i = 0; i < 2; i++) {
        EXPECT_THAT(sched_getscheduler(find_thread(names[i])), ==, SCHED_OTHER);
        EXPECT_THAT(getpriority(PRIO_PROCESS, find_thread(names[i])), ==, getpriority(PRIO_PROCESS, 0));
    }
    EXPECT(is_cached(first));
    expect_noticed(replace_by_asm, first);
}

static atomic_bool polling, unmapped;

static void *register_and_poll(void *buffer)
{
    stay_on(core(0));
    use_policy(SCHED_FIFO, 10);
    register_and_close(domain, buffer, SIZE, LOCAL_RIGHTS);
    for (polling = true; !unmapped;)
        continue;
    return NULL;
}

/* The poller never leaves its core, so this belongs in the emulated machine. */
CASE(unmaps_beside_a_real_time_poller)
{
    char *buffer = map_apart(SIZE);

    stay_on(core(1));
    domain = open_link("verbs").domain;

    const pthread_t poller = spawn_thread(register_and_poll, buffer);
    EXPECT_SOON(polling);
    EXPECT_OK(RAW(munmap, buffer, SIZE));
    EXPECT_SOON(process_status("VmPin") == 0);
    unmapped = true;
    join_thread(poller);
}
