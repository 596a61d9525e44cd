/* Patterns of requests that libfabric's cache serves from few regions. */
#include "tests/programs/standing_in/standing_in.h"

#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>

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
