/* Programs under a memlock limit. */
#include "tests/programs/standing_in/standing_in.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/wait.h>

enum { FIRST_SPARE_UID = 100000 };

static struct fid_domain *open_under_memlock_limit(rlim_t limit)
{
    struct fi_info *loads_the_provider;

    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for("verbs"), &loads_the_provider));
    EXPECT_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}));
    EXPECT_OK(setuid(FIRST_SPARE_UID + getpid()));
    prctl(PR_SET_DUMPABLE, 1);
    return open_link("verbs").domain;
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
