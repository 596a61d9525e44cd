/* One test for each thing that the table promises a front end. */
#include "tests/unit/table/ledger.h"

#include "cache/table.h"

#include <sys/wait.h>
#include <unistd.h>

static struct space *plain_table(void)
{
    start_table((struct cache_config){0});
    return open_space((struct space){.lazy = true, .pins = true});
}

static void limit_regions(uint64_t regions)
{
    cache_set_limits((struct cache_limits){UINT64_MAX, regions, UINT64_MAX});
}

START_TEST(invalidation_is_to_the_byte)
{
    struct space *space = plain_table();

    use(covering(space, 100, 100));
    cache_invalidate(at(0, 100), CAUSE_FREED);
    cache_invalidate(at(200, 100), CAUSE_FREED);
    ck_assert(use(covering(space, 100, 100)));
    cache_invalidate(at(199, 1), CAUSE_FREED);
    EVENTUALLY(closed == 1);
    ck_assert_int_eq(take(covering(space, 100, 100)).miss.past, CAUSE_FREED);
}

START_TEST(a_held_entry_leaves_at_once_and_closes_with_its_last_holder)
{
    struct space *space = plain_table();
    struct lease first = take(covering(space, 0, PAGE)), second = take(covering(space, 8, 8));

    ck_assert_ptr_eq(first.entry, second.entry);
    cache_invalidate(at(0, 1), CAUSE_FREED);
    ck_assert(!take(covering(space, 8, 8)).hit);
    give(first);
    ck_assert_int_eq(closed, 0);
    give(second);
    ck_assert_int_eq(closed, 1);
}

START_TEST(holders_with_other_tags_never_share)
{
    struct request request = covering(plain_table(), 0, PAGE), other = request;
    struct lease first = take(request);

    other.tag = &other;
    struct lease second = take(other);
    ck_assert_int_eq(second.miss.near, NEAR_IN_USE);
    give(first);
    other.tag = &request;
    ck_assert_ptr_eq(take(other).entry, first.entry);
}

static void invalidate_first_page(void)
{
    cache_invalidate(at(0, PAGE), CAUSE_UNMAPPED);
}

START_TEST(nothing_is_inserted_while_its_memory_changes)
{
    struct space *space = plain_table();
    const uint32_t change = cache_change_begin(at(0, PAGE));

    ck_assert_ptr_null(take(covering(space, PAGE - 1, 2)).entry);
    ck_assert_ptr_nonnull(take(covering(space, PAGE, 2)).entry);
    cache_change_end(change);
    during_registration = invalidate_first_page;
    ck_assert_ptr_null(take(covering(space, 0, 2)).entry);
    during_registration = NULL;
    ck_assert_ptr_nonnull(take(covering(space, 0, 2)).entry);
}

START_TEST(more_changes_than_slots_block_every_insertion)
{
    struct space *space = plain_table();
    uint32_t last = 0;

    for (int i = 0; i <= MAX_CHANGES; i++)
        last = cache_change_begin(at(0, 1));
    ck_assert_ptr_null(take(covering(space, PAGE, 1)).entry);
    cache_change_end(last);
    ck_assert_ptr_nonnull(take(covering(space, PAGE, 1)).entry);
}

/* _i is whether the queue overflows. */
START_TEST(an_invalidation_does_not_wait_for_the_lock)
{
    struct space *space = plain_table();

    use(covering(space, 0, PAGE));
    use(covering(space, 8 * PAGE, PAGE));
    table_lock();
    for (int i = 0; i < (_i ? MAX_QUEUED + 1 : 1); i++)
        invalidate_first_page();
    ck_assert(!lease_serving());
    table_unlock();
    ck_assert(!use(covering(space, 0, PAGE)));
    ck_assert_int_eq(use(covering(space, 8 * PAGE, PAGE)), !_i);
    ck_assert(lease_serving());
}

START_TEST(a_key_is_closed_before_it_is_wanted_again)
{
    start_table((struct cache_config){0});
    struct space *space = open_space((struct space){.lazy = true, .keyed = true});

    for (uint64_t key = 0; key < 5000; key++)
        use(exactly(space, key * PAGE, PAGE, key));
    struct lease held = take(exactly(space, 0, PAGE, 0));
    for (uint64_t key = 0; key < 5000; key++) {
        cache_free_key(space, key);
        REQUIRE(closed == (long)key);
    }
    give(held);
}

START_TEST(held_entries_do_not_count_against_the_limits)
{
    struct space *space = plain_table();

    limit_regions(2);
    for (int i = 0; i < 10; i++)
        take(covering(space, i * 2 * PAGE, PAGE));
    for (int i = 10; i < 12; i++)
        use(covering(space, i * 2 * PAGE, PAGE));
    ck_assert_int_eq(closed, 0);
    use(covering(space, 100 * PAGE, PAGE));
    ck_assert_int_eq(closed, 1);
}

static int lap(struct space *space, int first, int count)
{
    int hits = 0;
    for (int i = first; i < first + count; i++)
        hits += use(covering(space, (uintptr_t)i * 2 * PAGE, PAGE));
    return hits;
}

START_TEST(a_new_working_set_replaces_an_old_one)
{
    struct space *space = plain_table();

    limit_regions(100);
    lap(space, 0, 100);
    ck_assert_int_eq(lap(space, 0, 100), 100);
    for (int i = 0; i < 6; i++)
        lap(space, 1000, 80);
    ck_assert_int_ge(lap(space, 1000, 80), 78);
}

START_TEST(only_unused_entries_expire)
{
    start_table((struct cache_config){.idle_timeout_ns = 20 * MILLISECOND});
    struct space *space = open_space((struct space){.lazy = true});

    use(covering(space, 0, PAGE));
    struct lease held = take(covering(space, 0, PAGE));
    use(covering(space, 8 * PAGE, PAGE));
    EVENTUALLY(closed == made - 1);
    usleep(60 * 1000);
    give(held);
    EVENTUALLY(closed == made);
}

static atomic_bool may_close;

static void close_slowly(void)
{
    EVENTUALLY(may_close);
}

START_TEST(a_block_is_withheld_until_its_key_is_closed)
{
    struct space *space = plain_table();

    use(exactly(space, 0, PAGE, 0));
    during_close = close_slowly;
    cache_invalidate(at(0, PAGE), CAUSE_FREED);
    ck_assert(cache_survey(at(0, PAGE)).revoking);
    cache_withhold(at(0, PAGE));
    usleep(20 * 1000);
    ck_assert_int_eq(blocks_freed, 0);
    may_close = true;
    EVENTUALLY(blocks_freed == 1);
    ck_assert_int_eq(closed, 1);
}

START_TEST(a_full_table_declines)
{
    start_table((struct cache_config){.capacity = 4});
    struct space *space = open_space((struct space){.lazy = false});
    struct lease lease = {0};

    for (int i = 0; i < 3; i++)
        ck_assert_ptr_nonnull((lease = take(covering(space, i * PAGE, 1))).entry);
    ck_assert_ptr_null(take(covering(space, 9 * PAGE, 1)).entry);
    give(lease);
    ck_assert_ptr_nonnull(take(covering(space, 9 * PAGE, 1)).entry);
}

START_TEST(a_child_closes_none_of_its_parents_pins)
{
    struct space *space = plain_table();
    struct lease held = take(covering(space, 0, PAGE));
    int status;

    use(covering(space, 8 * PAGE, PAGE));
    if (fork() == 0) {
        cache_after_fork();
        give(held);
        cache_flush();
        struct miss miss;
        struct request request = covering(space, 8 * PAGE, PAGE);
        _exit(closed != 0 || cache_lookup(&request, &miss));
    }
    ck_assert_int_gt(wait(&status), 0);
    ck_assert_int_eq(status, 0);
    ck_assert(use(covering(space, 8 * PAGE, PAGE)));
}

void add_behaviour_tests(TCase *tests)
{
    tcase_add_test(tests, invalidation_is_to_the_byte);
    tcase_add_test(tests, a_held_entry_leaves_at_once_and_closes_with_its_last_holder);
    tcase_add_test(tests, holders_with_other_tags_never_share);
    tcase_add_test(tests, nothing_is_inserted_while_its_memory_changes);
    tcase_add_test(tests, more_changes_than_slots_block_every_insertion);
    tcase_add_loop_test(tests, an_invalidation_does_not_wait_for_the_lock, 0, 2);
    tcase_add_test(tests, a_key_is_closed_before_it_is_wanted_again);
    tcase_add_test(tests, held_entries_do_not_count_against_the_limits);
    tcase_add_test(tests, a_new_working_set_replaces_an_old_one);
    tcase_add_test(tests, only_unused_entries_expire);
    tcase_add_test(tests, a_block_is_withheld_until_its_key_is_closed);
    tcase_add_test(tests, a_full_table_declines);
    tcase_add_test(tests, a_child_closes_none_of_its_parents_pins);
}
