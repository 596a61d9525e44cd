/* The table under several threads. The ledger fails any close of a held entry, and any lease of a closed one.
 */
#include "tests/unit/table/ledger.h"

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4, CELLS = 32, ROUNDS = 20000 };

static struct space *spaces[4];
static _Atomic uint64_t generation, changed_in[CELLS];
static _Atomic(struct lease *) mailbox;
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

static void pass_on(struct lease lease)
{
    struct lease *letter = malloc(sizeof *letter);

    *letter = lease;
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
        struct space *space = spaces[random_next(&seed) % 4];
        struct request request =
            space->keyed ? exactly(space, cell * PAGE, PAGE, cell) : covering(space, cell * PAGE, PAGE);

        if (choice < 30) {
            replace_cell(cell);
        } else if (choice == 30) {
            cache_flush();
        } else {
            const uint64_t changed = changed_in[cell];
            request.tag = choice % 8 ? NULL : argument;
            const struct lease lease = take(request);
            REQUIRE(!lease.entry || lease.registration->version >= changed);
            hits += lease.hit;
            if (choice % 5)
                give(lease);
            else
                pass_on(lease);
        }
    }
    return NULL;
}

static void on_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, body, argument), 0);
    pthread_join(thread, NULL);
}

/* _i says whether membarrier is refused, and whether the limits are tight. */
START_TEST(no_hit_is_stale_and_nothing_is_left_open)
{
    pthread_t threads[THREADS];

    start_table(
        (struct cache_config){.no_membarrier = _i & 1, .idle_timeout_ns = _i & 2 ? 2 * MILLISECOND : NEVER});
    cache_set_limits((struct cache_limits){UINT64_MAX, _i & 2 ? CELLS : UINT64_MAX, UINT64_MAX});
    spaces[0] = open_space((struct space){.lazy = true});
    spaces[1] = open_space((struct space){.lazy = true, .exclusive = true});
    spaces[2] = open_space((struct space){.lazy = true, .keyed = true});
    spaces[3] = open_space((struct space){.lazy = false});
    version_of = current_generation;
    merge_limit = SIZE_MAX;
    for (uintptr_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, (void *)(i + 1)), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pass_on((struct lease){0});
    ck_assert_int_gt(hits, 0);
    cache_invalidate(EVERYTHING, CAUSE_UNMAPPED);
    EVENTUALLY(closed == made);
}

static void *use_first_page(void *space)
{
    use(covering(space, 0, PAGE));
    return NULL;
}

START_TEST(threads_share_one_registration)
{
    start_table((struct cache_config){0});
    struct space *space = open_space((struct space){.lazy = true, .exclusive = _i});

    for (int i = 0; i < 3; i++) {
        on_thread(use_first_page, space);
        use_first_page(space);
    }
    ck_assert_int_le(made, _i ? 2 : 1);
}

static void *give_lease(void *lease)
{
    give(*(struct lease *)lease);
    return NULL;
}

START_TEST(a_lease_returned_on_another_thread_frees_the_key_for_its_owner)
{
    start_table((struct cache_config){0});
    struct space *space = open_space((struct space){.lazy = true, .keyed = true});

    for (int i = 0; i < 5; i++) {
        struct lease lease = take(exactly(space, 0, PAGE, 7));
        on_thread(give_lease, &lease);
    }
    ck_assert_int_eq(made, 1);
}

void add_thread_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_hit_is_stale_and_nothing_is_left_open, 0, 4);
    tcase_add_loop_test(tests, threads_share_one_registration, 0, 2);
    tcase_add_test(tests, a_lease_returned_on_another_thread_frees_the_key_for_its_owner);
}
