/* Programs that are short of memory, address space or pinned bytes, and that work without fimrc. */
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* From this turn of a loop on, its block is parked. */
enum { PARKING_TURNS = 4, FIRST_SPARE_UID = 100000 };

static struct fid_domain *domain;

static void start(void)
{
    domain = open_link(getenv("PROVIDER") ? getenv("PROVIDER") : "pin").domain;
}

static bool argument_is(int index, const char *word)
{
    return strcmp(argument(index, ""), word) == 0;
}

static char *filled_block(size_t size)
{
    char *block = malloc(size);

    EXPECT(block);
    return memset(block, 1, size);
}

static size_t resident(void)
{
    return process_status("VmRSS") * KIB;
}

static void cycle(size_t size, size_t registered, uint64_t access)
{
    for (int turn = 0; turn < PARKING_TURNS; turn++) {
        char *block = malloc(size);

        EXPECT(block);
        register_and_close(domain, block, registered, access);
        free(block);
    }
}

/* Each request has its own context, so none can share a region with another. */
static void open_slices(struct fid_mr **regions, int count, char *first, size_t length, size_t stride)
{
    for (int i = 0; i < count; i++)
        EXPECT_OK(
            fi_mr_reg(domain, first + i * stride, length, LOCAL_RIGHTS, 0, 0, 0, &regions[i], &regions[i]));
}

/* Returns the bytes that they pinned. */
static size_t close_slices(struct fid_mr **regions, int count)
{
    size_t pinned = 0;

    for (int i = 0; i < count; i++) {
        pinned += real_region(regions[i]).length;
        must_close(regions[i]);
    }
    return pinned;
}

CASE(slices_in_flight)
{
    enum { SLICES = 64, SLICE = 16 << 10, BLOCK = 2 << 20, ROUNDS = 30 };
    struct fid_mr *regions[SLICES];

    start();
    char *block = filled_block(BLOCK);
    for (int round = 0; round < ROUNDS; round++) {
        open_slices(regions, SLICES, block, SLICE, BLOCK / SLICES);
        EXPECT_THAT(close_slices(regions, SLICES), <=, SLICES * SLICE + malloc_usable_size(block));
    }
    EXPECT_THAT(pin->counters->registrations, <=, 3 * SLICES);
    EXPECT_THAT(pin->counters->total_bytes, <=, 4 * BLOCK);
}

CASE(slices_of_overlapping_idle_regions)
{
    enum { WINDOWS = 16, WINDOW = 128 << 10 };
    struct fid_mr *regions[WINDOWS];

    start();
    char *mapping = map_filled(2 * WINDOW, 1);
    for (int i = 0; i < WINDOWS; i++)
        register_and_close(domain, mapping + i * 64, WINDOW, LOCAL_RIGHTS);
    open_slices(regions, WINDOWS, mapping + WINDOW / 2, 64, 64);
    EXPECT_THAT(close_slices(regions, WINDOWS), <=, WINDOWS * 64 + 2 * WINDOW);
}

/* The kernel counts pinned pages by user, and holds root to no limit. */
static void start_under_memlock_limit(rlim_t bytes)
{
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) != 0)
        skip_program("the memlock limit is below %lu bytes", (unsigned long)bytes);
    struct fi_info *loads_the_provider;
    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for("pin"), &loads_the_provider));
    if (getuid() == 0 && setuid(FIRST_SPARE_UID + getpid()) == 0)
        prctl(PR_SET_DUMPABLE, 1);
    start();
}

CASE(slices_under_a_memlock_limit)
{
    struct fid_mr *regions[200];

    start_under_memlock_limit(8 * MIB);
    open_slices(regions, 200, filled_block(1000 * KIB), 4 * KIB, 4 * KIB);
}

CASE(a_slice_and_a_large_region_under_a_memlock_limit)
{
    char *mapping = map_filled(10 * MIB, 1);

    start_under_memlock_limit(8 * MIB);
    register_and_close(domain, mapping, 3 * MIB, LOCAL_RIGHTS);
    must_register(domain, mapping, 64, LOCAL_RIGHTS);
    must_register(domain, mapping + 4 * MIB, 6 * MIB, LOCAL_RIGHTS);
}

/* systemd's @system-service filter ends a process that calls mincore. */
CASE(slices_where_mincore_is_fatal)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mincore, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };

    filter_system_calls(filter, sizeof filter / sizeof *filter);
    start();
    char *block = filled_block(MIB);
    for (size_t i = 0; i < 16; i++)
        register_and_close(domain, block + i * 64 * KIB, 4 * KIB, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->registrations, <, 16);
}

/* Only the block's first quarter is written to. The second is read, which maps the kernel's zero page. */
CASE(slices_of_a_partly_used_block)
{
    start();
    char *block = calloc(4, MIB);
    EXPECT_OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    EXPECT(all_bytes_are(memset(block, 0, MIB), 2 * MIB, 0));
    for (size_t i = 0; i < 128; i++) {
        struct fid_mr *region = must_register(domain, block + i * 8 * KIB, 64, LOCAL_RIGHTS);

        EXPECT_THAT(real_region(region).length, <=, MIB + PAGE);
        must_close(region);
    }
    EXPECT_THAT(pin->counters->registrations, <, 64);
}

static void close_slowly(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE)
        sleep_ms(20);
}

/* usage: unpins_before_returning free|realloc|munmap|madvise */
CASE(unpins_before_returning)
{
    const size_t size = 6 * MIB;
    const bool from_malloc = argument_is(0, "free") || argument_is(0, "realloc");

    start();
    char *buffer = from_malloc ? filled_block(size) : map_filled(size, 1);
    register_and_close(domain, buffer, size, LOCAL_RIGHTS);
    pin->settings->callback = close_slowly;
    if (argument_is(0, "free"))
        free(buffer);
    else if (argument_is(0, "realloc"))
        free(realloc(buffer, 64));
    else if (argument_is(0, "munmap"))
        munmap(buffer, size);
    else
        madvise(buffer, size, MADV_DONTNEED);
    EXPECT_THAT(pin->counters->pinned_bytes, ==, 0);
}

static pthread_mutex_t provider_lock = PTHREAD_MUTEX_INITIALIZER;

static void close_under_lock(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE) {
        pthread_mutex_lock(&provider_lock);
        pthread_mutex_unlock(&provider_lock);
    }
}

/* The test's time limit is shorter than a full wait for each of the buffers would be. */
CASE(unmaps_under_a_lock_that_a_close_needs)
{
    enum { BUFFERS = 64, BUFFER = 8 << 20 };
    char *mapping = mmap(NULL, (size_t)BUFFERS * BUFFER, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, 0);

    start();
    for (size_t offset = 0; offset < (size_t)BUFFERS * BUFFER; offset += BUFFER / 4)
        register_and_close(domain, mapping + offset, 64, LOCAL_RIGHTS);
    pin->settings->callback = close_under_lock;
    pthread_mutex_lock(&provider_lock);
    for (size_t i = 0; i < BUFFERS; i++)
        EXPECT_OK(munmap(mapping + i * BUFFER, BUFFER));
    EXPECT_THAT(pin->counters->live_regions, >, 0);
    pthread_mutex_unlock(&provider_lock);
    EXPECT_SOON(pin->counters->live_regions == 0);
}

static void limit_address_space(size_t room)
{
    const rlim_t bytes = process_status("VmSize") * KIB + room;

    EXPECT_OK(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}));
}

static void expect_room_for(const char *call, size_t size)
{
    void *start;

    errno = EDOM;
    if (strcmp(call, "mmap") == 0)
        start = mmap(NULL, size, READ_WRITE, ANONYMOUS, -1, 0);
    else if (strcmp(call, "mremap") == 0)
        start = mremap(map_filled(PAGE, 1), PAGE, size, MREMAP_MAYMOVE);
    else if (strcmp(call, "realloc") == 0)
        start = realloc(malloc(100), size); /* NOLINT(clang-analyzer-unix.Malloc) */
    else
        start = malloc(size);
    EXPECT_MSG(start && start != MAP_FAILED, "%s failed", call);
    EXPECT_THAT(errno, ==, EDOM);
}

/* usage: address_limit malloc|realloc|mmap|mremap local|remote SIZE. There is room for one and a half. */
CASE(address_limit)
{
    const size_t size = number_argument(2, 0);

    /* With these the heap keeps no freed block, and the reaper needs no arena of its own. */
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    mallopt(M_ARENA_MAX, 1);
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    pin->settings->callback = close_slowly;
    limit_address_space(size + size / 2);
    cycle(size, MIB, argument_is(1, "remote") ? FI_REMOTE_WRITE : LOCAL_RIGHTS);
    expect_room_for(argument(0, ""), size + size / 4);
}

/*
 * usage: next_phase SIZE. After a loop whose block is parked, it allocates as much again in pieces of SIZE.
 */
CASE(next_phase)
{
    const size_t block = 40 * MIB, piece = number_argument(0, 0);

    start();
    const size_t before = resident();
    cycle(block, block, LOCAL_RIGHTS);
    for (size_t done = 0; done < 12 * MIB; done += piece)
        filled_block(piece);
    EXPECT_THAT(resident(), <, before + 24 * MIB);
}

/* libfabric's own cache registers this buffer once, because the heap keeps its pages. */
CASE(allocates_scratch_space_between_messages)
{
    enum { TURNS = 40 };

    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    start();
    for (int turn = 0; turn < TURNS; turn++) {
        char *message = malloc(8 * MIB);

        register_and_close(domain, message, 8 * MIB, REMOTE_RIGHTS);
        free(message);
        free(malloc(20 * MIB));
    }
    EXPECT_THAT(pin->counters->registrations, <=, TURNS / 4);
}

/* For a cgroup with room for one block and a quarter. */
CASE(fills_its_cgroup)
{
    start();
    cycle(64 * MIB, 64 * MIB, argument_is(0, "remote") ? LOCAL_RIGHTS | REMOTE_RIGHTS : LOCAL_RIGHTS);
    filled_block(24 * MIB);
}

/* The pool has eight huge pages. */
CASE(maps_most_huge_pages)
{
    const int flags = ANONYMOUS | MAP_HUGETLB | (argument_is(0, "unreserved") ? MAP_NORESERVE : 0);

    start();
    for (int turn = 0; turn < 20; turn++) {
        char *pages = mmap(NULL, 12 * MIB, READ_WRITE, flags, -1, 0);

        EXPECT_MSG(pages != MAP_FAILED, "mapping %d failed", turn);
        for (size_t offset = 0; offset < 12 * MIB; offset += 2 * MIB) {
            pages[offset] = 1;
            register_and_close(domain, pages + offset, 64, LOCAL_RIGHTS);
        }
        EXPECT_OK(munmap(pages, 12 * MIB));
    }
}

CASE(callocs_far_more_than_it_uses)
{
    start();
    const size_t before = resident();
    for (int turn = 0; turn < 2 * PARKING_TURNS; turn++) {
        char *block = calloc(64, MIB);

        EXPECT(transfer_carries(domain, block, 4 * KIB, LOCAL_RIGHTS, turn));
        EXPECT_THAT(resident(), <, before + 16 * MIB);
        free(block);
    }
}

CASE(allocates_after_blocks_of_two_sizes)
{
    const size_t size = MIB + 4 * KIB;

    start();
    for (size_t extra = 0; extra <= 64 * KIB; extra += 64 * KIB) {
        char *block = malloc(MIB + extra);

        register_and_close(domain, block, MIB, LOCAL_RIGHTS);
        free(block);
    }
    EXPECT_THAT(malloc_usable_size(calloc(1, size)), <=, size + 2 * PAGE);
}

/* Each block that it keeps could be served by the parked one, which is nearly twice its size. */
CASE(keeps_a_smaller_block_after_each_message)
{
    const size_t size = 600 * KIB;
    size_t slack = 0;

    start();
    for (int turn = 0; turn < 40; turn++) {
        cycle(MIB, 4 * KIB, LOCAL_RIGHTS);
        slack += malloc_usable_size(malloc(size)) - size;
    }
    EXPECT_THAT(slack, <=, 4 * MIB + 40 * PAGE);
}

CASE(trims_between_messages)
{
    start();
    cycle(MIB, MIB, LOCAL_RIGHTS);
    malloc_trim(0);

    const uint64_t before = pin->counters->registrations;
    cycle(MIB, MIB, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->registrations - before, <=, 2);
}

/* Returns the number on the line that begins with `label`. */
static long kib_in(const char *path, const char *label)
{
    FILE *file = fopen(path, "r");
    char line[256];

    EXPECT(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            break;
    EXPECT(!feof(file));
    fclose(file);
    return strtol(line + strlen(label), NULL, 10);
}

static void fork_and_expect_less_private_than(size_t size)
{
    const pid_t child = fork();

    if (child == 0) {
        EXPECT_THAT(kib_in("/proc/self/smaps_rollup", "Private_Dirty:") * KIB, <, size);
        _exit(0);
    }
    await_child(child);
}

CASE(forks_again_with_a_slice_open)
{
    const size_t size = 3 * MIB;
    char *mapping = map_filled(size, 1);

    start();
    fork_and_expect_less_private_than(size);
    register_and_close(domain, mapping, size, LOCAL_RIGHTS);
    must_register(domain, mapping, PAGE, LOCAL_RIGHTS);
    fork_and_expect_less_private_than(size);
}

/* usage: forks idle|parked */
CASE(forks)
{
    const size_t size = 3 * MIB;

    start();
    if (argument_is(0, "idle"))
        register_and_close(domain, map_filled(size, 1), size, LOCAL_RIGHTS);
    else
        cycle(size, size, LOCAL_RIGHTS);
    fork_and_expect_less_private_than(size);
}

/* `flag` is one of the pairs of letters that smaps gives as VmFlags. */
static bool has_flag(const void *address, const char *flag)
{
    FILE *file = fopen("/proc/self/smaps", "r");
    bool inside = false, found = false;
    char line[512], *rest;

    EXPECT(file);
    while (fgets(line, sizeof line, file)) {
        const uintptr_t start = strtoul(line, &rest, 16);

        if (*rest == '-')
            inside = start <= (uintptr_t)address && (uintptr_t)address < strtoul(rest + 1, NULL, 16);
        else if (inside && strncmp(line, "VmFlags", 7) == 0)
            found = strstr(line + 7, flag);
    }
    fclose(file);
    return found;
}

/* libibverbs counts its regions by address, and hides a page from children only if it has none there. */
CASE(registers_where_a_dead_region_lay)
{
    start();
    for (int turn = 0; turn < 100; turn++) {
        char *mapping = map_filled(MIB, 1);

        register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);
        EXPECT_OK(munmap(mapping, MIB));
        EXPECT(map_into_hole(mapping, MIB));

        struct fid_mr *region = must_register(domain, mapping, MIB, LOCAL_RIGHTS);
        EXPECT_MSG(has_flag(mapping, "dc"), "an open region is not hidden in turn %d", turn);
        must_close(region);
        EXPECT_OK(munmap(mapping, MIB));
    }
}

static _Atomic int closes_begun;

static void expect_no_overlap(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE) {
        closes_begun++;
        sleep_ms(50);
    }
    if (event == PIN_BEFORE_REGISTER)
        EXPECT_THAT(pin->overlapping(start, length), ==, 0);
}

/* This is the same race with its window held open, and the program in the role of libibverbs. */
CASE(registers_while_a_dead_region_closes)
{
    start();
    char *mapping = map_filled(MIB, 1);
    EXPECT_OK(madvise(mapping, MIB, MADV_DONTFORK));
    register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);
    pin->settings->callback = expect_no_overlap;
    EXPECT_OK(madvise(mapping, MIB, MADV_DONTNEED));
    EXPECT_SOON(closes_begun == 1);
    must_register(domain, mapping, MIB, LOCAL_RIGHTS);
}

CASE(forks_with_a_slice_open)
{
    start();
    char *mapping = map_filled(MIB, 1);
    register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);
    must_register(domain, mapping, PAGE, LOCAL_RIGHTS);

    const pid_t child = fork();
    if (child == 0)
        _exit(mapping[MIB - 1] != 1);
    await_child(child);
}

static pthread_barrier_t turns;

static void *allocate_much_and_later_a_little(void *unused)
{
    void *volatile block = malloc(8 * MIB);

    pthread_barrier_wait(&turns);
    pthread_barrier_wait(&turns);
    free(malloc(64));
    return block;
}

/* The small allocation could come from under a provider's lock, where a wait for the reaper would stall. */
CASE(allocates_a_little_on_a_thread_that_once_took_much)
{
    pthread_t thread;

    start();
    pthread_barrier_init(&turns, NULL, 2);
    cycle(40 * MIB, 4 * KIB, LOCAL_RIGHTS);
    EXPECT_OK(pthread_create(&thread, NULL, allocate_much_and_later_a_little, NULL));
    pthread_barrier_wait(&turns);
    cycle(40 * MIB, 4 * KIB, LOCAL_RIGHTS);

    const uint64_t before = pin->counters->registrations;
    pthread_barrier_wait(&turns);
    pthread_join(thread, NULL);
    cycle(40 * MIB, 4 * KIB, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->registrations, ==, before);
}

/* usage: marks_a_block wf|dd|ex|lo. The unmapping in free would have taken the mark away. */
CASE(marks_a_block)
{
    const size_t size = MIB;

    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();
    for (int turn = 0; turn < 2 * PARKING_TURNS; turn++) {
        char *block = aligned_alloc(PAGE, size);

        EXPECT_MSG(!has_flag(block, argument(0, "")), "a new block is marked in turn %d", turn);
        if (argument_is(0, "wf"))
            EXPECT_OK(madvise(block, size, MADV_WIPEONFORK));
        else if (argument_is(0, "dd"))
            EXPECT_OK(madvise(block, size, MADV_DONTDUMP));
        else if (argument_is(0, "ex"))
            EXPECT_OK(mprotect(block, size, READ_WRITE | PROT_EXEC));
        else
            EXPECT_OK(mlock(block, size));
        EXPECT(has_flag(block, argument(0, "")));
        register_and_close(domain, block, size, LOCAL_RIGHTS);
        free(block);
    }
}

/* usage: grows_a_sparse_block [ALIGNMENT]. A discard or an aligned start can leave it watched only in part,
 * which mremap refuses. */
CASE(grows_a_sparse_block)
{
    const size_t size = 128 * MIB;

    start();
    char *block = aligned_alloc(number_argument(0, 16), size);
    char *scratch = map_filled(MIB + PAGE, 1);
    register_and_close(domain, block + size - PAGE, 64, LOCAL_RIGHTS);
    if (argument_is(0, ""))
        EXPECT_OK(madvise(scratch, MIB + PAGE, MADV_DONTNEED));

    const size_t before = resident();
    EXPECT(realloc(block, size + 16 * MIB));
    EXPECT_THAT(resident(), <, before + 16 * MIB);
}

/* Each block that it keeps and barely uses could be the parked one, all of whose pages are resident. */
CASE(keeps_a_sparse_block_after_each_message)
{
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();

    const size_t before = resident();
    for (int step = 0; step < 60; step++) {
        for (int turn = 0; turn < PARKING_TURNS; turn++) {
            char *block = filled_block(MIB);

            register_and_close(domain, block, MIB, LOCAL_RIGHTS);
            free(block);
        }
        EXPECT(malloc(MIB));
    }
    EXPECT_THAT(resident(), <, before + 12 * MIB);
}

/* usage: forbids_its_last_page guard|key */
CASE(forbids_its_last_page)
{
    enum { GUARD_INSTALL = 102 };
    const int key = argument_is(0, "key") ? pkey_alloc(0, PKEY_DISABLE_ACCESS) : 0;

    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();
    for (int turn = 0; turn < 2 * PARKING_TURNS; turn++) {
        char *block = memset(aligned_alloc(PAGE, MIB), 1, MIB), *last = block + MIB - PAGE;

        /* Where the host lacks the means, the call fails and the block is an ordinary one. */
        if (argument_is(0, "key"))
            pkey_mprotect(last, PAGE, READ_WRITE, key);
        else
            madvise(last, PAGE, GUARD_INSTALL);
        register_and_close(domain, block, MIB - PAGE, LOCAL_RIGHTS);
        free(block);
    }
}
