/* The small blocks that exist only for a cached region or for fimrc's threads must not hold up a heap. */
#include "tests/programs/footprint/shared.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

/* There are enough small values to fill the holes that opening a fabric leaves. */
enum { SMALL_VALUES = 40000, LARGE_VALUES = 3000, VALUES = SMALL_VALUES + LARGE_VALUES, REGIONS = 64 };

static void *values[VALUES];

static void load(void)
{
    for (int i = 0; i < VALUES; i++)
        values[i] = filled_block(i < SMALL_VALUES ? 264 : 16 * KIB);
}

static void drop(void)
{
    const size_t loaded = resident();

    for (int i = 0; i < VALUES; i++)
        free(values[i]);
    EXPECT_THAT(resident(), <, loaded - 32 * MIB);
}

static void *send_between_loading_and_dropping(void *unused)
{
    char *buffers = map_filled(2 * REGIONS * PAGE, 1);

    /* This fills glibc's cache for the thread, so that without fimrc no later record stays there. */
    for (int i = 0; i < 8; i++)
        register_and_close(domain, buffers, PAGE, LOCAL_RIGHTS);
    load();
    for (int i = 1; i < REGIONS; i++)
        register_and_close(domain, buffers + 2 * i * PAGE, PAGE, LOCAL_RIGHTS);
    drop();
    return NULL;
}

/* usage: drops_its_data_beside_cached_regions [on_a_thread] */
CASE(drops_its_data_beside_cached_regions)
{
    start();
    if (argument_is(0, "on_a_thread"))
        join_thread(spawn_thread(send_between_loading_and_dropping, NULL));
    else
        send_between_loading_and_dropping(NULL);
}

/* Its values leave no hole that is large enough for the blocks of a new thread. */
CASE(drops_what_it_loaded_before_its_first_message)
{
    start();
    load();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    drop();
}

static void (*action)(void);

static void act(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_REGISTER)
        action();
}

/* Has the pin provider call the function while it makes a region that is to be cached. */
static void in_a_registration(void (*function)(void))
{
    if (!domain)
        start();
    action = function;
    pin->settings->callback = act;
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    pin->settings->callback = NULL;
}

enum { SIZES = 1100 };

static bool is_filled(const void *block, size_t size, int value)
{
    for (size_t i = 0; i < size; i++)
        if (((const unsigned char *)block)[i] != (unsigned char)value)
            return false;
    return true;
}

static void allocate_every_size(void)
{
    for (size_t size = 0; size < SIZES; size++) {
        void *volatile dirty = filled_block(size); /* NOLINT(*.UnixAPI) */

        free(dirty);
        values[size] = calloc(1, size); /* NOLINT(*.UnixAPI) */
        EXPECT(values[size] && (uintptr_t)values[size] % 16 == 0 && is_filled(values[size], size, 0));
        EXPECT_THAT(malloc_usable_size(values[size]), >=, size);
    }
    for (size_t size = 0; size < SIZES; size++)
        memset(values[size], (int)size, malloc_usable_size(values[size]));
}

CASE(a_providers_block_is_like_any_other)
{
    static const size_t new_sizes[] = {1, 500, 5000, 100 * KIB, 2 * MIB};

    in_a_registration(allocate_every_size);
    EXPECT(!realloc(values[0], 0)); /* NOLINT(*.UnixAPI) */
    for (size_t size = 1; size < SIZES; size++) {
        const size_t new_size = new_sizes[size % 5];
        char *resized = realloc(values[size], new_size);

        EXPECT(resized && is_filled(resized, size < new_size ? size : new_size, (int)size));
        memset(resized, 0, new_size);
        free(resized);
    }
}

static void copy_a_string(void)
{
    values[0] = strdup(program_invocation_name);
}

/* A library that was loaded with RTLD_DEEPBIND calls libc's own free. */
CASE(a_providers_block_may_come_from_libc_and_go_straight_back)
{
    void (*libc_free)(void *) = dlsym(dlopen("libc.so.6", RTLD_NOW), "free");

    in_a_registration(copy_a_string);
    EXPECT(libc_free != free && values[0]);
    libc_free(values[0]);
}

static void allocate_very_many(void)
{
    for (int i = 0; i < VALUES; i++)
        values[i] = memset(filled_block(1000), i, 1000);
}

CASE(a_providers_block_is_one_of_very_many)
{
    size_t after_one_round = 0;

    for (int round = 0; round < 3; round++) {
        in_a_registration(allocate_very_many);
        if (round == 0)
            after_one_round = resident();
        EXPECT_THAT(resident(), <, after_one_round + 4 * MIB);
        for (int i = 0; i < VALUES; i++) {
            EXPECT(is_filled(values[i], 1000, i));
            free(values[i]);
        }
    }
}

/* Each block says who has it, so one that is handed out twice is noticed. */
static void trade_blocks(void)
{
    static _Atomic(void *) shelf[4];

    for (int turn = 0; turn < 100000; turn++) {
        volatile pthread_t *first = malloc(64), *second = malloc(64);

        first[1] = second[1] = pthread_self();
        first[2] = 1;
        second[2] = 2;
        free(atomic_exchange(&shelf[turn % 4], malloc(64)));
        EXPECT(first[1] == pthread_self() && second[1] == pthread_self() && first[2] == 1);
        free((void *)first);
        free((void *)second);
    }
}

static void *register_a_page(void *unused)
{
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    return NULL;
}

CASE(a_providers_block_is_freed_on_other_threads_and_in_children)
{
    enum { THREADS = 4 };
    pthread_t threads[THREADS];
    int status;

    in_a_registration(allocate_every_size);
    action = trade_blocks;
    pin->settings->callback = act;
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = spawn_thread(register_a_page, NULL);
    if (fork() == 0) {
        for (size_t size = 0; size < SIZES; size++)
            free(values[size]);
        _exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0);
    for (size_t i = 0; i < THREADS; i++)
        join_thread(threads[i]);
}

/* A block that fimrc's thread left in its arena would have the next one take another, of 64 MiB. */
CASE(reopens_a_guarded_domain)
{
    size_t first_kib = 0;

    for (int round = 0; round < 6; round++) {
        struct link link = open_link_with(hints_with("efa", "no-local"));

        for (int i = 0; i < 6; i++) {
            char *buffer = map_filled(64 * KIB, 1);

            register_and_close(link.domain, buffer, 64 * KIB, LOCAL_RIGHTS);
            munmap(buffer, 64 * KIB);
            sleep_ms(10);
        }
        close_link(&link);
        if (round == 0)
            first_kib = process_status("VmSize");
    }
    EXPECT_THAT(process_status("VmSize"), <, first_kib + 32 * KIB);
}
