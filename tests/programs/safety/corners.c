/* Narrow windows and unusual neighbours, each of which would otherwise go stale, hang or reach too far. */
#include "tests/programs/safety/safety.h"

#include <dlfcn.h>
#include <malloc.h>

static struct link link_to_close;
static char *block;

static void free_block_and_close(void)
{
    free(block);
    sleep_ms(50); /* for the reaper to get to it */
    close_link(&link_to_close);
}

/* The destructor runs under the loader's lock, and waits for the reaper's first close. */
CASE(closes_its_domain_inside_dlclose)
{
    void *plugin = dlopen(argument(0, ""), RTLD_NOW);

    EXPECT(plugin);
    *(void (**)(void))dlsym(plugin, "at_unload") = free_block_and_close;
    link_to_close = open_link("verbs");
    block = malloc(SIZE);
    register_and_close(link_to_close.domain, block, SIZE, LOCAL_RIGHTS);
    EXPECT_OK(dlclose(plugin));
}

static void *open_and_close(void *unused)
{
    sleep_ms(100);
    struct link link = open_link("tcp");
    close_link(&link);
    return NULL;
}

CASE(opens_a_fabric_after_main_has_ended)
{
    spawn_thread(open_and_close, NULL);
    pthread_exit(NULL);
}

static atomic_bool may_close;

static void close_late(enum pin_event event, void *start, size_t length)
{
    while (event == PIN_BEFORE_CLOSE && !may_close)
        sleep_ms(1);
}

/* A provider that pins nothing writes to whatever has the address. */
CASE(allocates_where_a_closed_key_points)
{
    open_pin();
    cached_mapping();
    static char *small;
    small = malloc(100);
    char *buffer = map_filled(MAPPED_BLOCK, 0);
    register_and_close(domain, buffer, MAPPED_BLOCK, FI_REMOTE_WRITE);
    pin->settings->callback = close_late;
    EXPECT_OK(munmap(buffer, MAPPED_BLOCK));
    block = argument_is(0, "realloc") ? realloc(small, MAPPED_BLOCK - PAGE) : malloc(MAPPED_BLOCK - PAGE);
    EXPECT(block && !pin->overlapping(block, MAPPED_BLOCK - PAGE));
    may_close = true;
}

static void expect_slice_outlives_whole(struct link link)
{
    char *buffer = map_filled(MIB, 1);
    struct fid_mr *whole = must_register(link.domain, buffer, MIB, REMOTE_RIGHTS);
    struct fid_mr *slice = must_register(link.domain, buffer, PAGE, REMOTE_RIGHTS);

    must_close(whole);
    EXPECT_OK(munmap(buffer + MIB - PAGE, PAGE));
    sleep_ms(50);
    EXPECT(!pin || pin_matches(slice, buffer, PAGE));
    must_close(slice);
    close_link(&link);
}

CASE(turns_libfabrics_cache_off_too_late)
{
    struct fi_info *info;

    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for("verbs"), &info));
    setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);
    expect_slice_outlives_whole(open_link("verbs"));
    EXPECT_SOON(process_status("VmPin") == 0);
}

CASE(has_a_provider_that_shares_regions)
{
    struct link link = open_link("pin");

    pin->settings->share_last_region = true;
    expect_slice_outlives_whole(link);
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
}

/* The program may go on to give sdallocx() the size that it asked for. */
CASE(gets_blocks_of_the_class_it_asks_for)
{
    size_t (*class_of)(size_t, int) = dlsym(RTLD_DEFAULT, "nallocx");

    open_pin();
    block = malloc(8192);
    register_and_close(domain, block, 8192, LOCAL_RIGHTS);
    free(block);
    EXPECT_THAT(malloc_usable_size(malloc(5000)), ==, class_of(5000, 0));
    EXPECT(malloc(8000) == block);

    do
        block = malloc(5000); /* NOLINT(clang-analyzer-unix.Malloc) */
    while ((uintptr_t)block % 4096);
    register_and_close(domain, block, 5000, LOCAL_RIGHTS);
    free(block);
    EXPECT_THAT(malloc_usable_size(aligned_alloc(4096, 5000)), ==, class_of(5000, 12));
}

CASE(loads_cxx_that_runs_out_of_memory)
{
    void *plugin = dlopen(argument(0, ""), RTLD_NOW | RTLD_LOCAL);

    EXPECT(plugin && ((bool (*)(void))dlsym(plugin, "new_throws"))());
}

CASE(verifies_after_losing_its_descriptor)
{
    need_userfaultfd();
    open_pin();
    char *buffer = cached_mapping();
    EXPECT_OK(close(find_descriptor(3, "userfaultfd")));
    EXPECT(is_fresh(buffer));
    EXPECT_THAT(find_descriptor(3, "userfaultfd"), >=, 3);
}

CASE(guards_the_end_of_each_block)
{
    open_pin();
    for (int turn = 0; turn < 6; turn++) {
        block = memset(aligned_alloc(PAGE, MAPPED_BLOCK), 1, MAPPED_BLOCK);
        EXPECT_OK(mprotect(block + MAPPED_BLOCK - PAGE, PAGE, PROT_NONE));
        register_and_close(domain, block, SIZE, LOCAL_RIGHTS);
        free(block);
    }
}

CASE(keeps_many_parked_blocks_for_other_uses)
{
    static char *kept[120];

    open_pin();
    for (int i = -3; i < 120; i++) {
        block = malloc(32 * KIB);
        for (int use = 0; use < 2; use++)
            register_and_close(domain, block, 32 * KIB, LOCAL_RIGHTS);
        free(block);
        if (i >= 0)
            kept[i] = malloc(32 * KIB);
    }
    expect_nothing_pinned();
    free(kept[0]);
}
