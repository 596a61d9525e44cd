/* One test for each thing that the table promises a front end. */
#include "tests/unit/table/ledger.h"

#include "cache/core/deferred.h"
#include "cache/core/lock.h"

#include <sys/wait.h>
#include <unistd.h>

static struct partition *plain_table(void)
{
    start_table((struct cache_config){0});
    return open_partition((struct partition){.lazy = true, .pins = true});
}

static void limit_regions(uint64_t regions)
{
    cache_set_limits((struct cache_limits){UINT64_MAX, regions, UINT64_MAX, 0});
}

START_TEST(invalidation_is_to_the_byte)
{
    struct partition *partition = plain_table();

    use(covering(partition, 100, 100));
    cache_invalidate(at(0, 100), CAUSE_FREED);
    cache_invalidate(at(200, 100), CAUSE_FREED);
    EXPECT(use(covering(partition, 100, 100)));
    cache_invalidate(at(199, 1), CAUSE_FREED);
    EXPECT_SOON(closed == 1);
    EXPECT_THAT(take(covering(partition, 100, 100)).miss.past, ==, CAUSE_FREED);
}

START_TEST(a_held_entry_leaves_at_once_and_closes_with_its_last_holder)
{
    struct partition *partition = plain_table();
    struct reference first = take(covering(partition, 0, PAGE)), second = take(covering(partition, 8, 8));

    EXPECT(first.entry == second.entry);
    cache_invalidate(at(0, 1), CAUSE_FREED);
    EXPECT(!take(covering(partition, 8, 8)).hit);
    give(first);
    EXPECT_THAT(closed, ==, 0);
    give(second);
    EXPECT_THAT(closed, ==, 1);
}

START_TEST(holders_with_other_tags_never_share)
{
    struct request request = covering(plain_table(), 0, PAGE), other = request;
    struct reference first = take(request);

    other.mr_context = &other;
    struct reference second = take(other);
    EXPECT_THAT(second.miss.near, ==, NEAR_IN_USE);
    give(first);
    other.mr_context = &request;
    EXPECT(take(other).entry == first.entry);
}

static void invalidate_first_page(void)
{
    cache_invalidate(at(0, PAGE), CAUSE_UNMAPPED);
}

START_TEST(nothing_is_inserted_while_its_memory_changes)
{
    struct partition *partition = plain_table();
    const uint32_t change = cache_change_begin(at(0, PAGE));

    EXPECT(!take(covering(partition, PAGE - 1, 2)).entry);
    EXPECT(take(covering(partition, PAGE, 2)).entry);
    cache_change_end(change);
    during_registration = invalidate_first_page;
    EXPECT(!take(covering(partition, 0, 2)).entry);
    during_registration = NULL;
    EXPECT(take(covering(partition, 0, 2)).entry);
}

START_TEST(more_changes_than_slots_block_every_insertion)
{
    struct partition *partition = plain_table();
    uint32_t last = 0;

    for (int i = 0; i <= MAX_CHANGES; i++)
        last = cache_change_begin(at(0, 1));
    EXPECT(!take(covering(partition, PAGE, 1)).entry);
    cache_change_end(last);
    EXPECT(take(covering(partition, PAGE, 1)).entry);
}

/* _i is whether the queue overflows. */
START_TEST(an_invalidation_does_not_wait_for_the_lock)
{
    struct partition *partition = plain_table();

    use(covering(partition, 0, PAGE));
    use(covering(partition, 8 * PAGE, PAGE));
    table_lock();
    for (int i = 0; i < (_i ? MAX_DEFERRED + 1 : 1); i++)
        invalidate_first_page();
    EXPECT(!cache_is_serving());
    table_unlock();
    EXPECT(!use(covering(partition, 0, PAGE)));
    EXPECT_THAT(use(covering(partition, 8 * PAGE, PAGE)), ==, !_i);
    EXPECT(cache_is_serving());
}

START_TEST(a_key_is_closed_before_it_is_wanted_again)
{
    start_table((struct cache_config){0});
    struct partition *partition = open_partition((struct partition){.lazy = true, .keyed = true});

    for (uint64_t key = 0; key < 5000; key++)
        use(exactly(partition, key * PAGE, PAGE, key));
    struct reference held = take(exactly(partition, 0, PAGE, 0));
    for (uint64_t key = 0; key < 5000; key++) {
        cache_free_key(partition, key);
        EXPECT(closed == (long)key);
    }
    give(held);
}

START_TEST(held_entries_do_not_count_against_the_limits)
{
    struct partition *partition = plain_table();

    limit_regions(2);
    for (int i = 0; i < 10; i++)
        take(covering(partition, i * 2 * PAGE, PAGE));
    for (int i = 10; i < 12; i++)
        use(covering(partition, i * 2 * PAGE, PAGE));
    EXPECT_THAT(closed, ==, 0);
    use(covering(partition, 100 * PAGE, PAGE));
    EXPECT_THAT(closed, ==, 1);
}

static int lap(struct partition *partition, int first, int count)
{
    int hits = 0;
    for (int i = first; i < first + count; i++)
        hits += use(covering(partition, (uintptr_t)i * 2 * PAGE, PAGE));
    return hits;
}

START_TEST(a_new_working_set_replaces_an_old_one)
{
    struct partition *partition = plain_table();

    limit_regions(100);
    lap(partition, 0, 100);
    EXPECT_THAT(lap(partition, 0, 100), ==, 100);
    for (int i = 0; i < 6; i++)
        lap(partition, 1000, 80);
    EXPECT_THAT(lap(partition, 1000, 80), >=, 78);
}

START_TEST(only_unused_entries_expire)
{
    start_table((struct cache_config){.idle_timeout_ns = 20 * MILLISECOND});
    struct partition *partition = open_partition((struct partition){.lazy = true});

    use(covering(partition, 0, PAGE));
    struct reference held = take(covering(partition, 0, PAGE));
    use(covering(partition, 8 * PAGE, PAGE));
    EXPECT_SOON(closed == made - 1);
    usleep(60 * 1000);
    give(held);
    EXPECT_SOON(closed == made);
}

static atomic_bool may_close;

static void close_slowly(void)
{
    EXPECT_SOON(may_close);
}

START_TEST(a_block_is_withheld_until_its_key_is_closed)
{
    struct partition *partition = plain_table();

    use(exactly(partition, 0, PAGE, 0));
    during_close = close_slowly;
    cache_invalidate(at(0, PAGE), CAUSE_FREED);
    EXPECT(cache_survey(at(0, PAGE)).revoking);
    cache_quarantine(at(0, PAGE));
    usleep(20 * 1000);
    EXPECT_THAT(blocks_freed, ==, 0);
    may_close = true;
    EXPECT_SOON(blocks_freed == 1);
    EXPECT_THAT(closed, ==, 1);
}

START_TEST(a_full_table_declines)
{
    start_table((struct cache_config){.capacity = 4});
    struct partition *partition = open_partition((struct partition){.lazy = false});
    struct reference reference = {0};

    for (int i = 0; i < 3; i++)
        EXPECT((reference = take(covering(partition, i * PAGE, 1))).entry);
    EXPECT(!take(covering(partition, 9 * PAGE, 1)).entry);
    give(reference);
    EXPECT(take(covering(partition, 9 * PAGE, 1)).entry);
}

START_TEST(a_child_closes_none_of_its_parents_pins)
{
    struct partition *partition = plain_table();
    struct reference held = take(covering(partition, 0, PAGE));
    int status;

    use(covering(partition, 8 * PAGE, PAGE));
    if (fork() == 0) {
        give(held);
        cache_flush();
        struct miss miss;
        struct request request = covering(partition, 8 * PAGE, PAGE);
        _exit(closed != 0 || cache_get(&request, &miss));
    }
    EXPECT_THAT(wait(&status), >, 0);
    EXPECT_THAT(status, ==, 0);
    EXPECT(use(covering(partition, 8 * PAGE, PAGE)));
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
