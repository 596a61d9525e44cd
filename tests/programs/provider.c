/* The pin provider itself, with no preload: the other tests are only as good as it is. */
#include "tests/programs/support/support.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (256 * KIB)

CASE(shows_replaced_pages_as_old_bytes)
{
    struct link link = open_link("pin");
    char *buffer = map_filled(SIZE, 'A'), *copy = map_filled(SIZE, 0);
    struct fid_mr *region = must_register(link.domain, buffer, SIZE, LOCAL_RIGHTS);

    EXPECT(pin_matches(region, buffer, SIZE));
    EXPECT_OK(madvise(buffer, SIZE, MADV_DONTNEED));
    memset(buffer, 'B', SIZE);
    EXPECT(!pin_matches(region, buffer, SIZE));
    EXPECT_OK(pin->read(fi_mr_desc(region), buffer, copy, SIZE));
    EXPECT(all_bytes_are(copy, SIZE, 'A'));
    must_close(region);
    EXPECT(transfer_carries(link.domain, buffer, SIZE, LOCAL_RIGHTS, 'C'));
    close_link(&link);
}

CASE(holds_a_peer_to_range_rights_and_lifetime)
{
    struct link link = open_link("pin");
    char *buffer = map_filled(SIZE, 'A'), *source = map_filled(SIZE, 'B');
    struct fid_mr *region = must_register(link.domain, buffer, SIZE, FI_REMOTE_WRITE);
    uint64_t key = fi_mr_key(region), address = (uintptr_t)buffer;

    EXPECT_OK(pin->peer_write(key, address, source, SIZE));
    EXPECT(all_bytes_are(buffer, SIZE, 'B'));
    EXPECT_THAT(pin->peer_write(key, address + 1, source, SIZE), ==, -FI_EACCES);
    EXPECT_THAT(pin->peer_read(key, address, source, 1), ==, -FI_EACCES);
    must_close(region);
    must_register(link.domain, buffer, SIZE, FI_REMOTE_WRITE);
    EXPECT_THAT(pin->peer_write(key, address, source, 1), ==, -FI_ENOKEY);
}

CASE(counts_and_refuses_on_demand)
{
    struct link link = open_link("pin");
    char *buffer = map_filled(SIZE, 'A');
    struct fid_mr *held = must_register(link.domain, buffer, SIZE, FI_SEND), *region;

    pin->settings->max_regions = 1;
    EXPECT_THAT(fi_mr_reg(link.domain, buffer, 1, FI_SEND, 0, 0, 0, &region, NULL), ==, -FI_ENOMEM);
    *pin->settings = (struct pin_settings){.max_bytes = SIZE, .error = -FI_ENOSPC};
    EXPECT_THAT(fi_mr_reg(link.domain, buffer, 1, FI_SEND, 0, 0, 0, &region, NULL), ==, -FI_ENOSPC);
    *pin->settings = (struct pin_settings){.fail_next = 1};
    EXPECT_THAT(fi_mr_reg(link.domain, buffer, 1, FI_SEND, 0, 0, 0, &region, NULL), ==, -FI_ENOMEM);
    register_and_close(link.domain, buffer, 1, FI_SEND);
    EXPECT(pin->counters->calls == 5 && pin->counters->registrations == 2 && pin->counters->closes == 1);
    EXPECT(pin->counters->pinned_bytes == SIZE && pin->counters->total_bytes == SIZE + 1);
    EXPECT(pin->overlapping(buffer + SIZE - 1, 9) == 1 && pin->overlapping(buffer + SIZE, 9) == 0);
    EXPECT_THAT(fi_close(&link.domain->fid), ==, -FI_EBUSY);
    must_close(held);
    close_link(&link);
}

CASE(holds_more_regions_than_one_ring)
{
    struct link link = open_link("pin");
    char *buffer = map_filled(SIZE, 'A');
    struct fid_mr *region;

    for (int i = 0; i < 20000; i++) {
        int error = fi_mr_reg(link.domain, buffer + i, 1, FI_SEND, 0, 0, 0, &region, NULL);
        if (error == -FI_ENOMEM && i < 16384)
            skip_program("the memlock limit allows only %d regions", i);
        EXPECT_OK(error);
    }
    EXPECT(pin_matches(region, buffer + 19999, 1));
    EXPECT_THAT(pin->counters->live_regions, ==, 20000);
}

static void *churn(void *domain)
{
    char *buffer = map_filled(16 * KIB, 0);

    for (int i = 0; i < 200; i++)
        EXPECT(transfer_carries(domain, buffer, 16 * KIB, LOCAL_RIGHTS, i));
    return NULL;
}

CASE(serves_threads_and_forked_children)
{
    struct link link = open_link("pin");
    pthread_t threads[8];
    int status;

    for (int i = 0; i < 8; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, churn, link.domain));
    if (!fork())
        _exit(churn(link.domain) != NULL);
    EXPECT(wait(&status) > 0 && status == 0);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    EXPECT(pin->counters->registrations == 1600 && pin->counters->live_regions == 0);
}

CASE(opens)
{
    struct link link = open_link(argument(0, "pin"));

    EXPECT_THAT(FI_MAJOR(fi_version()), >=, number_argument(1, 1));
    register_and_close(link.domain, map_filled(SIZE, 0), SIZE, LOCAL_RIGHTS);
    close_link(&link);
}
