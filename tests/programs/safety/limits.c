/* Running out of something. */
#include "tests/programs/safety/safety.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

/* Returns the limit that applied before. */
static rlim_t set_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    EXPECT_OK(getrlimit(resource, &limit));
    if (setrlimit(resource, &(struct rlimit){value, limit.rlim_max}))
        skip_program("the hard limit is below %llu", (unsigned long long)value);
    return limit.rlim_cur;
}

/* Room for `room` of the buffers: idle ones make way, even another domain's, and held ones do not. */
static void expect_room_for(int room, size_t size, int refusal)
{
    struct fid_domain *other = open_link(argument(0, "pin")).domain;
    char *base = map_filled(2 * size * 4 * room, 1);
    struct fid_mr *held[64];
    int count = 0, error;

    for (int i = 0; i < 2 * 4 * room; i++)
        register_and_close(other, base + 2 * size * (i / 2), size, LOCAL_RIGHTS);
    while (!(error =
                 fi_mr_reg(domain, base + 2 * size * count, size, LOCAL_RIGHTS, 0, 0, 0, &held[count], NULL)))
        EXPECT_THAT(++count, <, 4 * room);
    EXPECT_THAT(error, ==, refusal);
    EXPECT_THAT(count, >=, room);
    while (count--)
        must_close(held[count]);
    register_and_close(other, base + size, room * size, LOCAL_RIGHTS);
}

static void drop_the_right_to_lock(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct rights[2];

    EXPECT_OK(syscall(SYS_capget, &header, rights));
    rights->effective &= ~(1U << CAP_IPC_LOCK);
    EXPECT_OK(syscall(SYS_capset, &header, rights));
}

/* The provider's own queues count too, hence the margin. */
CASE(meets_the_memlock_limit)
{
    drop_the_right_to_lock();
    set_limit(RLIMIT_MEMLOCK, 4 * MIB + MIB / 2);
    domain = open_link(argument(0, "pin")).domain;
    expect_room_for(4, MIB, -FI_ENOMEM);
}

CASE(meets_the_region_limit)
{
    open_pin();
    pin->settings->max_regions = 8;
    pin->settings->error = argument_is(1, "ENOSPC") ? -FI_ENOSPC : -FI_ENOMEM;
    expect_room_for(8, SIZE, pin->settings->error);
}

static char *subject;

/* A flag takes a request past fimrc, so that the provider gets what it needs before anything runs out. */
static void prepare_provider(void)
{
    struct fid_mr *region;

    open_pin();
    subject = map_filled(SIZE, 0);
    EXPECT_OK(fi_mr_reg(domain, subject, SIZE, FI_SEND, 0, 0, FI_RMA_PMEM, &region, NULL));
    must_close(region);
}

/* Whether or not fimrc can cache, the call works and nothing goes stale or stays pinned. */
static bool survives_and_caches(void)
{
    char *buffer = subject;

    errno = 0;
    register_and_close(domain, buffer, SIZE, LOCAL_RIGHTS);
    EXPECT_THAT(errno, ==, 0);
    bool cached = is_cached(buffer);
    expect_noticed(replace_by_madvise, buffer);
    replace_by_madvise(buffer);
    expect_nothing_pinned();
    return cached;
}

static bool caches_with_room_for(size_t spare, bool from_the_start)
{
    static struct fi_info *info;
    int verdict[2];
    bool cached = false;

    if (!info) /* loads the provider, which the children then inherit */
        EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for("pin"), &info));
    EXPECT_OK(pipe(verdict));
    pid_t child = fork();
    if (!child) {
        if (!from_the_start)
            prepare_provider();
        set_limit(RLIMIT_AS, process_status("VmSize") * KIB + spare);
        if (from_the_start)
            prepare_provider();
        cached = survives_and_caches();
        _exit(write(verdict[1], &cached, 1) != 1);
    }
    await_child(child);
    EXPECT_THAT(read(verdict[0], &cached, 1), ==, 1);
    return cached;
}

/* Each step lets fimrc get a little further before its memory runs out. */
CASE(has_no_memory_to_spare)
{
    bool from_the_start = argument_is(0, "from_the_start");

    EXPECT(!caches_with_room_for(MIB, from_the_start));
    for (size_t spare = 2 * MIB; spare < 16384 * MIB; spare += spare / 3)
        caches_with_room_for(spare, from_the_start);
    EXPECT(caches_with_room_for(65536 * MIB, from_the_start));
}

CASE(can_start_no_thread)
{
    prepare_provider();
    refuse_call(SYS_clone3, ENOSYS);
    refuse_call(SYS_clone, EAGAIN);
    EXPECT(!survives_and_caches());
}

CASE(has_no_descriptor_to_spare)
{
    prepare_provider();
    rlim_t usual = set_limit(RLIMIT_NOFILE, 3);
    EXPECT(!survives_and_caches());
    set_limit(RLIMIT_NOFILE, usual);
    expect_cache_at_work(replace_by_munmap);
}

/* The mount is made in a namespace of this process's own. */
CASE(has_no_proc)
{
    if ((unshare(CLONE_NEWNS) && unshare(CLONE_NEWUSER | CLONE_NEWNS)) ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) || mount("none", "/proc", "tmpfs", 0, NULL))
        skip_program("this process may not have a mount namespace of its own (%s)", strerror(errno));
    prepare_provider();
    EXPECT(!survives_and_caches());
}

static void *hit_and_hold(void *buffer)
{
    EXPECT(is_cached(buffer));
    return must_register(domain, buffer, SIZE, LOCAL_RIGHTS);
}

/* A filter that arrives late must not let the reaper close what a thread holds, nor keep what it has let go.
 */
CASE(loses_membarrier)
{
    open_pin();
    char *early = cached_mapping(), *buffer = cached_mapping();
    struct fid_mr *held = join_thread(spawn_thread(hit_and_hold, buffer));

    refuse_call(SYS_membarrier, EPERM);
    replace_by_madvise(buffer);
    expect_noticed(replace_by_madvise, early);
    real_region(held);
    must_close(held);
    EXPECT(wait_for_unpin(buffer, SIZE));
    start_churn();
    while (churned < 500)
        sleep_ms(5);
    stop_churn();
    EXPECT_OK(munmap(early, SIZE));
    expect_nothing_pinned();
}
