/*
 * Programs for which libfabric's own cache on verbs registers little. Each prints its real registrations. The
 * domain has no FI_MR_LOCAL, so rxm itself registers the source of each write.
 */
#include "tests/programs/support/endpoints.h"
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <fimrc.h>
#include <pthread.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGE = 16 << 10, POOL = 2 << 20, TURNS = 20, FIRST_SPARE_UID = 100000 };

#define EVERY_RIGHT (FI_READ | FI_WRITE | FI_SEND | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)

static struct connection pair;
static char *window;
static struct fid_mr *window_region;
static long registrations_before;

static long real_registrations(void)
{
    long (*count)(void) = dlsym(RTLD_DEFAULT, "verbs_registrations");

    EXPECT(count);
    return count();
}

static void write_from(const char *source)
{
    struct fi_context2 context;

    POST(&pair, fi_write(pair.initiator, source, MESSAGE, NULL, 0, (uintptr_t)window,
                         fi_mr_key(window_region), &context));
    EXPECT(await_completion(&pair));
}

static void start(const char *words)
{
    pair = open_endpoints(hints_with("verbs;ofi_rxm", words));
    window = map_filled(2 * MESSAGE, 0);
    window_region = must_register(pair.link.domain, window, 2 * MESSAGE, EVERY_RIGHT);
    write_from(window + MESSAGE);
    registrations_before = real_registrations();
}

static void finish(void)
{
    printf("%ld\n", real_registrations() - registrations_before);
}

static bool is_among(uintptr_t address, const uintptr_t *addresses, int count)
{
    while (count--)
        if (addresses[count] == address)
            return true;
    return false;
}

/* The allocator's choices vary, so only a block at an earlier one's address counts. One round uses tcp too.
 */
CASE(allocates_each_message)
{
    struct fid_domain *tcp = open_link("tcp").domain;
    uintptr_t addresses[2 * TURNS];

    start("no-local");
    for (size_t size = MESSAGE; size <= MIB; size *= 8) {
        int repeats = 0;

        for (int turn = 0; turn < 2 * TURNS; turn++) {
            char *block = memset(malloc(size), turn, size);
            const long before = real_registrations();

            register_and_close(pair.link.domain, block, size, EVERY_RIGHT);
            if (size == 8 * MESSAGE)
                register_and_close(tcp, block, size, LOCAL_RIGHTS);
            write_from(block);
            EXPECT(all_bytes_are(window, MESSAGE, turn));
            addresses[turn] = (uintptr_t)block;
            if (is_among(addresses[turn], addresses, turn)) {
                repeats++;
                EXPECT_THAT(real_registrations(), ==, before);
            }
            free(block);
        }
        EXPECT_THAT(repeats, >, 0);
    }
}

CASE(invalidates_its_buffer)
{
    char *buffer = map_filled(MESSAGE, 1);

    start("no-local");
    for (int turn = 0; turn < TURNS; turn++) {
        write_from(buffer);
        EXPECT_OK(fimrc_invalidate(buffer, MESSAGE));
    }
    EXPECT_THAT(real_registrations() - registrations_before, >=, TURNS);
}

static char *hold_a_pool(void)
{
    char *pool = map_filled(POOL, 1);

    must_register(pair.link.domain, pool, POOL, EVERY_RIGHT);
    return pool;
}

static void write_from_all_over(const char *pool)
{
    for (size_t turn = 0; turn < TURNS; turn++)
        write_from(pool + turn * (POOL / TURNS));
}

/* usage: writes_from_a_pool WORDS PAUSE_MS */
CASE(writes_from_a_pool)
{
    start(argument(0, ""));

    const char *pool = hold_a_pool();
    sleep_ms(number_argument(1, 0));
    write_from_all_over(pool);
    finish();
}

/* usage: writes_from_a_pool_after_a_fork [discards] */
CASE(writes_from_a_pool_after_a_fork)
{
    int status;

    start("no-local");

    const char *pool = hold_a_pool();
    if (*argument(0, ""))
        EXPECT_OK(madvise(window + MESSAGE, MESSAGE, MADV_DONTNEED));
    if (fork() == 0)
        _exit(fi_close(&window_region->fid));
    EXPECT(wait(&status) > 0 && status == 0);
    write_from_all_over(pool);
    finish();
}

CASE(writes_from_a_pool_after_many_one_off_buffers)
{
    start("no-local");
    for (int i = 0; i < 80; i++) {
        char *buffer = map_filled(MESSAGE, 1);

        write_from(buffer);
        EXPECT_OK(munmap(buffer, MESSAGE));
    }
    write_from_all_over(hold_a_pool());
    finish();
}

static void cancel_a_receive(void)
{
    struct fi_context2 context;
    struct fi_cq_err_entry error = {0};

    POST(&pair, fi_recv(pair.target, window, 8, NULL, 0, &context));
    EXPECT_OK(fi_cancel(&pair.target->fid, &context));
    EXPECT_THAT(fi_cq_readerr(pair.completions, &error, 0), ==, 1);
}

/* The pool stays held, and only rxm has ever had the key of the other buffer. */
CASE(cancels_a_receive_in_each_step)
{
    start("no-local");

    const char *pool = hold_a_pool(), *buffer = map_filled(MESSAGE, 1);
    for (int turn = 0; turn < TURNS; turn++) {
        write_from(buffer);
        write_from(pool + turn * MESSAGE);
        cancel_a_receive();
    }
    finish();
}

CASE(takes_the_key_of_a_region_that_rxm_has_made)
{
    start("no-local");

    const char *buffer = map_filled(MESSAGE, 1);
    for (int round = 1; round <= 4; round++) {
        write_from(buffer);
        register_and_close(pair.link.domain, buffer, MESSAGE, EVERY_RIGHT);
        EXPECT_THAT(real_registrations() - registrations_before, ==, round);
        cancel_a_receive();
    }
}

/* usage: pauses_between_steps PAUSE_MS */
CASE(pauses_between_steps)
{
    start("no-local");

    const char *buffer = map_filled(MESSAGE, 1);
    write_from(buffer);
    sleep_ms(number_argument(0, 0));
    write_from(buffer);
    finish();
}

static struct fid_domain *open_under_memlock_limit(rlim_t limit)
{
    struct fi_info *loads_the_provider;

    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for("verbs"), &loads_the_provider));
    EXPECT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}));
    EXPECT_OK(setuid(FIRST_SPARE_UID + getpid()));
    prctl(PR_SET_DUMPABLE, 1);
    return open_link("verbs").domain;
}

static void alternate(struct fid_domain *domain, size_t size, uint64_t access)
{
    char *buffers[] = {map_filled(size, 1), map_filled(size, 1)};

    for (int turn = 0; turn < TURNS; turn++)
        register_and_close(domain, buffers[turn % 2], size, access);
}

CASE(reuses_most_of_its_memlock_limit)
{
    alternate(open_under_memlock_limit(16 * MIB), 6 * MIB, LOCAL_RIGHTS);
    finish();
}

CASE(goes_on_to_new_buffers_at_its_memlock_limit)
{
    struct fid_domain *domain = open_under_memlock_limit(4 * MIB);

    for (int i = 0; i < 8; i++)
        register_and_close(domain, map_filled(MIB, 1), MIB, LOCAL_RIGHTS);
    registrations_before = real_registrations();
    alternate(domain, MIB, LOCAL_RIGHTS);
    finish();
}

CASE(asks_for_no_rights)
{
    alternate(open_link("verbs").domain, MESSAGE, 0);
    finish();
}

CASE(holds_parts_of_two_nested_regions)
{
    struct fid_domain *domain = open_link("verbs").domain;
    char *array = map_filled(POOL, 1);

    must_register(domain, array, 4 * MESSAGE, LOCAL_RIGHTS);
    must_register(domain, array, MESSAGE, LOCAL_RIGHTS);
    must_register(domain, array + MESSAGE, POOL - MESSAGE, LOCAL_RIGHTS);
    for (size_t row = 4; row < TURNS; row++)
        must_register(domain, array + row * MESSAGE, MESSAGE, LOCAL_RIGHTS);
    finish();
}

CASE(sends_ever_more_of_one_buffer)
{
    struct fid_domain *domain = open_link("verbs").domain;
    char *buffer = map_filled(POOL, 1);

    for (size_t turn = 1; turn <= TURNS; turn++)
        register_and_close(domain, buffer, turn * (POOL / TURNS), LOCAL_RIGHTS);
    EXPECT_THAT(process_status("VmPin") * KIB, <, 3 * POOL);
    finish();
}

/* usage: sends_a_buffer_that_it_has_protected [forks]. That cache always asks the device for write access. */
CASE(sends_a_buffer_that_it_has_protected)
{
    struct fid_domain *domain = open_link("verbs").domain;
    char *buffer = map_filled(MESSAGE, 1);

    register_and_close(domain, buffer, MESSAGE, FI_RECV);
    EXPECT_OK(mprotect(buffer, MESSAGE, PROT_READ));
    if (*argument(0, "") && fork() == 0)
        _exit(0);
    wait(NULL);
    register_and_close(domain, buffer, MESSAGE, FI_SEND);
    finish();
}

/* Under fimrc the first region is gone once the process has forked. */
static void send_protected_memory(int sharing)
{
    char *buffer = mmap(NULL, MESSAGE, READ_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

    write_from(memset(buffer, 7, MESSAGE));
    if (fork() == 0)
        _exit(0);
    wait(NULL);
    EXPECT_OK(mprotect(buffer, MESSAGE, PROT_READ));
    for (int turn = 0; turn < 2; turn++) {
        memset(window, 0, MESSAGE);
        write_from(buffer);
        EXPECT_SOON(window[MESSAGE - 1] == 7);
    }
}

CASE(sends_protected_memory)
{
    struct utsname host;

    start("no-local");
    send_protected_memory(MAP_PRIVATE);
    if (uname(&host) == 0 && strverscmp(host.release, "6.2") < 0)
        note_program("shared memory skipped: Linux before 6.2 cannot pin it read-only");
    else
        send_protected_memory(MAP_SHARED);
    finish();
}

CASE(closes_everything_in_a_child)
{
    struct link link = open_link("verbs");
    struct fid_mr *region = must_register(link.domain, map_filled(MESSAGE, 1), MESSAGE, LOCAL_RIGHTS);
    int status;

    if (fork() == 0) {
        must_close(region);
        close_link(&link);
        _exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0);
    finish();
}

CASE(leaves_an_idle_region_to_a_child)
{
    struct link link = open_link("verbs");
    char *buffer = map_filled(MESSAGE, 1);
    int status;

    register_and_close(link.domain, buffer, MESSAGE, LOCAL_RIGHTS);
    EXPECT_OK(mprotect(buffer, MESSAGE, PROT_READ));
    if (fork() == 0) {
        close_link(&link);
        _exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0);
    finish();
}

CASE(broadcasts_shared_memory_under_a_memlock_limit)
{
    struct fid_domain *domain = open_under_memlock_limit(4 * MIB);
    char *buffer = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct fid_mr *regions[TURNS];

    for (size_t turn = 0; turn < TURNS; turn++)
        regions[turn] = must_register(domain, buffer + turn, MIB - turn, LOCAL_RIGHTS);
    for (size_t turn = 0; turn < TURNS; turn++)
        must_close(regions[turn]);
    if (strstr(getenv("LD_PRELOAD"), "libfimrc"))
        EXPECT_THAT(process_status("VmPin"), ==, 0);
    finish();
}

/* Each slot is received into, and sent on a little later. */
CASE(relays_through_a_ring_beyond_its_memlock_limit)
{
    enum { SLOTS = 1600, SLOT = 4096, LAG = 8 };
    struct fid_domain *domain = open_under_memlock_limit(5 * MIB);
    char *ring = map_filled((size_t)SLOTS * SLOT, 1);

    for (size_t slot = 0; slot < SLOTS; slot++) {
        register_and_close(domain, ring + slot * SLOT, SLOT, FI_RECV);
        if (slot >= LAG)
            register_and_close(domain, ring + (slot - LAG) * SLOT, SLOT, FI_SEND);
    }
    finish();
}

CASE(puts_a_guard_page_in_its_pool)
{
    start("no-local");

    char *pool = hold_a_pool();
    EXPECT_OK(mprotect(pool + POOL - MESSAGE, MESSAGE, PROT_NONE));
    write_from_all_over(pool);
    register_and_close(pair.link.domain, pool, POOL, EVERY_RIGHT);
    finish();
}

CASE(registers_a_buffer_that_it_is_sending)
{
    start("no-local,atomic");

    char *buffer = map_filled(MESSAGE, 1);
    for (int turn = 0; turn < TURNS; turn++) {
        struct fi_context2 context;

        POST(&pair, fi_write(pair.initiator, buffer, MESSAGE, NULL, 0, (uintptr_t)window,
                             fi_mr_key(window_region), &context));
        register_and_close(pair.link.domain, buffer, MESSAGE, EVERY_RIGHT);
        EXPECT(await_completion(&pair));
    }
    finish();
}

/* usage: does_what_verbs_ignores access|flag|enable */
CASE(does_what_verbs_ignores)
{
    struct fid_domain *domain = open_link("verbs").domain;
    const uint64_t flags = argument(0, "")[0] == 'f' ? FI_RMA_EVENT : 0;
    char *buffer = map_filled(MESSAGE, 1);

    for (int turn = 0; turn < TURNS; turn++) {
        const uint64_t extra = argument(0, "")[0] == 'a' && turn == 0 ? FI_RMA : 0;
        struct fid_mr *region;

        EXPECT_OK(fi_mr_reg(domain, buffer, MESSAGE, EVERY_RIGHT | extra, 0, 0, flags, &region, NULL));
        if (argument(0, "")[0] == 'e')
            EXPECT_THAT(fi_mr_enable(region), ==, -FI_ENOSYS);
        must_close(region);
    }
    finish();
}

/* usage: cycles_through_many_buffers COUNT */
CASE(cycles_through_many_buffers)
{
    struct fid_domain *domain = open_link("verbs").domain;
    const size_t count = number_argument(0, 0), size = 4096;
    char *pool = map_filled(count * size, 1);

    for (size_t turn = 0; turn < 2 * count; turn++)
        register_and_close(domain, pool + turn % count * size, size, LOCAL_RIGHTS);
    finish();
}

/* usage: replaces_held_shared_memory mmap|shmdt. The new memory arrives around libc. */
CASE(replaces_held_shared_memory)
{
    struct fid_domain *domain = open_under_memlock_limit(4 * MIB);
    char *buffer = mmap(NULL, MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const bool is_segment = !strcmp(argument(0, ""), "shmdt");

    if (is_segment) {
        const int id = shmget(IPC_PRIVATE, MIB, 0600);

        buffer = shmat(id, NULL, 0);
        EXPECT_OK(shmctl(id, IPC_RMID, NULL));
    }
    must_register(domain, buffer, MIB, LOCAL_RIGHTS);
    if (is_segment)
        EXPECT_OK(shmdt(buffer));
    EXPECT(RAW(mmap, buffer, MIB, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == (long)buffer);

    const long before = real_registrations();
    register_and_close(domain, buffer, MESSAGE, LOCAL_RIGHTS);
    EXPECT_THAT(real_registrations() - before, ==, 1);
}

/* Nine in ten requests go to a set of buffers that fits. */
CASE(has_a_hot_set_at_its_memlock_limit)
{
    enum { BUFFERS = 200, HOT = 50, BUFFER = 64 << 10 };
    struct fid_domain *domain = open_under_memlock_limit(4 * MIB);
    char *pool = map_filled((size_t)BUFFERS * 2 * BUFFER, 1);
    uint64_t seed = 1;

    for (int turn = 0; turn < 3000; turn++) {
        const size_t index = random_below(&seed, random_below(&seed, 10) ? HOT : BUFFERS);

        register_and_close(domain, pool + index * 2 * BUFFER, BUFFER, LOCAL_RIGHTS);
    }
    finish();
}

CASE(grows_shared_memory_in_a_child)
{
    const size_t size = 64 * MIB;
    struct fid_domain *domain = open_under_memlock_limit(4 * MIB);
    char *segment = mmap(NULL, size, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status;

    register_and_close(domain, segment + size / 2, PAGE, LOCAL_RIGHTS);
    if (fork() == 0)
        _exit(mremap(segment, size, 2 * size, MREMAP_MAYMOVE) == MAP_FAILED);
    EXPECT(wait(&status) > 0 && status == 0);
    finish();
}

static void *hold_a_pool_in_the_background(void *pool)
{
    EXPECT_OK(setpriority(PRIO_PROCESS, 0, 5));

    struct fid_domain *domain = open_under_memlock_limit(3 * MIB);
    must_register(domain, pool, POOL, LOCAL_RIGHTS);
    return domain;
}

CASE(sends_from_the_pool_of_a_background_thread)
{
    char *pool = map_filled(POOL, 1);
    pthread_t thread;
    void *domain;

    EXPECT_OK(pthread_create(&thread, NULL, hold_a_pool_in_the_background, pool));
    EXPECT_OK(pthread_join(thread, &domain));
    register_and_close(domain, map_filled(MESSAGE, 1), MESSAGE, LOCAL_RIGHTS);
    register_and_close(domain, pool, POOL, LOCAL_RIGHTS);
    finish();
}

/* Each of its watches keeps a mapping from merging with the next, until fimrc begins few more. */
CASE(keeps_thousands_of_mappings)
{
    struct fid_domain *domain = open_under_memlock_limit(8 * MIB);
    char *shared = mmap(NULL, MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    for (int i = 0; i < 8800; i++)
        register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    char *buffer = map_filled(MIB, 1);
    for (int turn = 0; turn < TURNS; turn++) {
        must_register(domain, buffer, MIB, LOCAL_RIGHTS);
        must_register(domain, shared, MIB, LOCAL_RIGHTS);
    }

    const long before = real_registrations();
    EXPECT_OK(RAW(madvise, buffer, MIB, MADV_DONTNEED));
    register_and_close(domain, buffer, MESSAGE, LOCAL_RIGHTS);
    EXPECT_THAT(real_registrations(), >, before);
}

/* The first region leaves a hint, which leads the request for a key to its successor by the shortest path. */
CASE(holds_the_key_of_a_region_that_had_local_rights)
{
    struct fid_domain *domain = open_link("verbs").domain;
    char *buffer = map_filled(MESSAGE, 1);

    register_and_close(domain, buffer, MESSAGE, EVERY_RIGHT);
    EXPECT_OK(madvise(buffer, MESSAGE, MADV_DONTNEED));
    EXPECT_SOON(process_status("VmPin") == 0);
    sleep_ms(100);
    register_and_close(domain, buffer, MESSAGE, FI_SEND);

    struct fid_mr *region = must_register(domain, buffer, MESSAGE, EVERY_RIGHT);
    EXPECT_THAT(real_registrations(), ==, 2);
    sleep_ms(2000);
    must_close(region);
    EXPECT_SOON(process_status("VmPin") == 0);
}
