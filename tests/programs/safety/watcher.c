/* fimrc's own threads: the userfaultfd watcher and the reaper. */
#include "tests/programs/safety/safety.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

/* The argument says what is expected: "watched", "hooked" (cached with no watcher) or "uncached". */
static void expect_as_told(char *buffer)
{
    EXPECT_THAT(is_cached(buffer), ==, !argument_is(0, "uncached"));
    expect_noticed(replace_by_madvise, buffer);
    if (!argument_is(0, "hooked"))
        expect_noticed(replace_by_asm, buffer);
}

CASE(caches)
{
    if (argument_is(0, "watched"))
        need_userfaultfd();
    open_pin();
    expect_as_told(map_filled(SIZE, 0));
    EXPECT_THAT(find_descriptor(0, "userfaultfd") >= 0, ==, argument_is(0, "watched"));
}

static void watch_for_ourselves(char *buffer, bool by_asm)
{
    int flags = O_CLOEXEC | UFFD_USER_MODE_ONLY;
    int own = by_asm ? RAW(userfaultfd, flags) : syscall(SYS_userfaultfd, flags);
    struct uffdio_register range = {{(uintptr_t)buffer, SIZE}, UFFDIO_REGISTER_MODE_WP};

    EXPECT_OK(ioctl(own, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}));
    EXPECT_OK(ioctl(own, UFFDIO_REGISTER, &range));
}

/* The program takes the range "first", "first_by_asm" or "later", when fimrc is already watching it. */
CASE(has_its_own_userfaultfd)
{
    need_userfaultfd();
    open_pin();
    char *buffer = argument_is(1, "later") ? cached_mapping() : map_filled(SIZE, 0);
    watch_for_ourselves(buffer, argument_is(1, "first_by_asm"));
    expect_as_told(buffer);
}

CASE(asks_for_userfaultfd_in_vain)
{
    open_pin();
    EXPECT_THAT(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY), ==, -1);
    expect_as_told(map_filled(SIZE, 0));
}

static bool is_the_providers(int descriptor)
{
    return find_descriptor(descriptor, "io_uring") == descriptor ||
           find_descriptor(descriptor, "pipe:") == descriptor;
}

/* Closes all but the provider's, and with "reuse" puts a file of its own in the place of each. */
CASE(closes_every_descriptor)
{
    int taken[64], count = 0;

    need_userfaultfd();
    open_pin();
    char *early = cached_mapping();
    for (int descriptor = 3; (descriptor = find_descriptor(descriptor, "")) >= 0; descriptor++)
        if (!is_the_providers(descriptor))
            taken[count++] = descriptor;
    EXPECT_THAT(count, >, 0);
    int file = memfd_create("mine", 0);
    EXPECT_THAT(pwrite(file, early, PAGE, 0), ==, PAGE);
    for (int i = 0; i < count; i++)
        EXPECT((argument_is(0, "reuse") ? dup2(file, taken[i]) : close(taken[i])) >= 0);

    expect_noticed(replace_by_asm, early);
    for (int round = 0; round < 2; round++) {
        char *buffer = map_filled(SIZE, 0);
        EXPECT(is_fresh(buffer));
        expect_noticed(replace_by_asm, buffer);
        expect_noticed(replace_by_munmap, early);
    }
    expect_cache_at_work(replace_by_asm);
    for (int i = 0; i < count && argument_is(0, "reuse"); i++)
        EXPECT(find_descriptor(taken[i], "mine") == taken[i] && lseek(taken[i], 0, SEEK_CUR) == 0);
}

static void *unmap_by_asm(void *buffer)
{
    return (void *)RAW(munmap, buffer, SIZE);
}

/* No hook sees either call, and the event may still be on its way when the address is registered again. */
CASE(races_around_libc)
{
    need_userfaultfd();
    open_pin();
    join_thread(spawn_thread(unmap_by_asm, cached_mapping()));
    for (int round = 0; round < 300; round++) {
        char *buffer = cached_mapping();
        pthread_t thread = spawn_thread(unmap_by_asm, buffer);

        while (RAW(mmap, buffer, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1) < 0)
            ;
        struct fid_mr *region = must_register(domain, buffer, SIZE, LOCAL_RIGHTS);
        *buffer = 1;
        EXPECT(pin_matches(region, buffer, SIZE));
        must_close(region);
        join_thread(thread);
        EXPECT_OK(munmap(buffer, SIZE));
    }
}

CASE(registers_what_asm_unmapped)
{
    struct fid_mr *region;

    open_pin();
    char *buffer = cached_mapping();
    EXPECT_OK(RAW(munmap, buffer + PAGE, PAGE));
    EXPECT_THAT(fi_mr_reg(domain, buffer, SIZE, LOCAL_RIGHTS, 0, 0, 0, &region, NULL), ==, -EFAULT);
    expect_nothing_pinned();
}

static void need_page_frames(const char *resident)
{
    uint64_t entry = 0;
    int pagemap = open("/proc/self/pagemap", O_RDONLY);

    if (pread(pagemap, &entry, sizeof entry, (uintptr_t)resident / PAGE * sizeof entry) < 0 || !(entry << 9))
        skip_program("page frames are hidden from a process without CAP_SYS_ADMIN");
}

CASE(replaces_pages_unseen)
{
    open_pin();
    char *buffer = cached_mapping();
    need_page_frames(buffer);
    for (size_t page = 0; page < SIZE / PAGE; page++) {
        EXPECT_OK(RAW(madvise, buffer + page * PAGE, PAGE, MADV_DONTNEED));
        EXPECT(is_cached(buffer));
    }
    EXPECT_SOON(pin->counters->live_regions == 1);
}

static long switches(int who)
{
    struct rusage usage;

    EXPECT_OK(getrusage(who, &usage));
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

static long processor_ms(void)
{
    struct timespec used;

    EXPECT_OK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used));
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

/* A thread that polls is switched out, and one that spins uses the processor. */
static bool other_threads_sleep(void)
{
    long before = switches(RUSAGE_SELF) - switches(RUSAGE_THREAD), used = processor_ms();

    sleep_ms(600);
    return switches(RUSAGE_SELF) - switches(RUSAGE_THREAD) == before && processor_ms() - used < 20;
}

/* With "expiring", under a short idle timeout, the last entry has to close by itself. */
CASE(goes_quiet)
{
    uint64_t seed = 1;

    open_pin();
    while (churned < 50)
        churn_once(&seed);
    EXPECT(is_fresh(map_filled(SIZE, 0)));
    EXPECT_SOON(pin->counters->live_regions == !argument_is(0, "expiring"));
    EXPECT_THAT(process_status("Threads"), >, 1);
    EXPECT_SOON(other_threads_sleep());
}
