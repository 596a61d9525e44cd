/*
 * The table under several threads. The ledger fails any close of a held entry, and any reference of a closed
 * one.
 */
#include "tests/unit/table/ledger.h"

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4, CELLS = 32, ROUNDS = 20000 };

static struct partition *partitions[4];
static _Atomic uint64_t generation, changed_in[CELLS];
static _Atomic(struct reference *) mailbox;
static atomic_long hits;

static uint64_t current_generation(struct range range)
{
    (void)range;
    return generation;
}

static void raise_to(_Atomic uint64_t *value, uint64_t floor)
{
    for (uint64_t seen = *value; seen < floor;)
        atomic_compare_exchange_weak(value, &seen, floor);
}

static void replace_cell(unsigned cell)
{
    const uint32_t change = cache_change_begin(at(cell * PAGE, PAGE));

    cache_invalidate(at(cell * PAGE, PAGE), CAUSE_UNMAPPED);
    raise_to(&changed_in[cell], ++generation);
    cache_change_end(change);
}

static void pass_on(struct reference reference)
{
    struct reference *letter = malloc(sizeof *letter);

    *letter = reference;
    letter = atomic_exchange(&mailbox, letter);
    if (letter)
        give(*letter);
    free(letter);
}

static void *churn(void *argument)
{
    uint64_t seed = (uintptr_t)argument;

    for (int round = 0; round < ROUNDS; round++) {
        const unsigned cell = random_next(&seed) % CELLS, choice = random_next(&seed) % 1000;
        struct partition *partition = partitions[random_next(&seed) % 4];
        struct request request = partition->keyed ? exactly(partition, cell * PAGE, PAGE, cell)
                                                  : covering(partition, cell * PAGE, PAGE);

        if (choice < 30) {
            replace_cell(cell);
        } else if (choice == 30) {
            cache_flush();
        } else {
            const uint64_t changed = changed_in[cell];
            request.mr_context = choice % 8 ? NULL : argument;
            const struct reference reference = take(request);
            EXPECT(!reference.entry || reference.registration->version >= changed);
            hits += reference.hit;
            if (choice % 5)
                give(reference);
            else
                pass_on(reference);
        }
    }
    return NULL;
}

static void on_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    EXPECT_THAT(pthread_create(&thread, NULL, body, argument), ==, 0);
    pthread_join(thread, NULL);
}

/* _i says whether membarrier is refused, and whether the limits are tight. */
START_TEST(no_hit_is_stale_and_nothing_is_left_open)
{
    pthread_t threads[THREADS];

    start_table(
        (struct cache_config){.no_membarrier = _i & 1, .idle_timeout_ns = _i & 2 ? 2 * MILLISECOND : NEVER});
    cache_set_limits((struct cache_limits){UINT64_MAX, _i & 2 ? CELLS : UINT64_MAX, UINT64_MAX, 0});
    partitions[0] = open_partition((struct partition){.lazy = true});
    partitions[1] = open_partition((struct partition){.lazy = true, .exclusive_rights = ANY_REQUEST});
    partitions[2] = open_partition((struct partition){.lazy = true, .keyed = true});
    partitions[3] = open_partition((struct partition){.lazy = false});
    version_of = current_generation;
    for (uintptr_t i = 0; i < THREADS; i++)
        EXPECT_THAT(pthread_create(&threads[i], NULL, churn, (void *)(i + 1)), ==, 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pass_on((struct reference){0});
    EXPECT_THAT(hits, >, 0);
    cache_invalidate(EVERYTHING, CAUSE_UNMAPPED);
    EXPECT_SOON(closed == made);
}

static void *use_first_page(void *partition)
{
    use(covering(partition, 0, PAGE));
    return NULL;
}

START_TEST(threads_share_one_registration)
{
    start_table((struct cache_config){0});
    struct partition *partition =
        open_partition((struct partition){.lazy = true, .exclusive_rights = (_i) ? ANY_REQUEST : 0});

    for (int i = 0; i < 3; i++) {
        on_thread(use_first_page, partition);
        use_first_page(partition);
    }
    EXPECT_THAT(made, <=, _i ? 2 : 1);
}

static void *give_reference(void *reference)
{
    give(*(struct reference *)reference);
    return NULL;
}

START_TEST(a_lease_returned_on_another_thread_frees_the_key_for_its_owner)
{
    start_table((struct cache_config){0});
    struct partition *partition = open_partition((struct partition){.lazy = true, .keyed = true});

    for (int i = 0; i < 5; i++) {
        struct reference reference = take(exactly(partition, 0, PAGE, 7));
        on_thread(give_reference, &reference);
    }
    EXPECT_THAT(made, ==, 1);
}

void add_thread_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_hit_is_stale_and_nothing_is_left_open, 0, 4);
    tcase_add_loop_test(tests, threads_share_one_registration, 0, 2);
    tcase_add_test(tests, a_lease_returned_on_another_thread_frees_the_key_for_its_owner);
}
