/* Other libraries that watch memory. Each starts "before" or "after" fimrc has begun to cache. */
#include "tests/programs/safety/safety.h"

#include <dlfcn.h>

static char *_Atomic awaited;
static atomic_bool reported;

static void *symbol(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);

    if (!address)
        skip_program("this version has no %s", name);
    return address;
}

static void load(const char *library)
{
    if (!dlopen(library, RTLD_NOW | RTLD_GLOBAL))
        skip_program("%s", dlerror());
}

static void note_release(void *start, size_t length)
{
    if ((char *)start <= awaited && awaited < (char *)start + length)
        reported = true;
}

static void await_report(char *buffer)
{
    reported = false;
    awaited = buffer;
}

static bool was_reported(char *buffer)
{
    return reported;
}

struct neighbour {
    void (*start)(void);
    void (*watch)(char *buffer);
    bool (*noticed)(char *buffer);
};

static void replace_by_syscall(char *buffer)
{
    EXPECT_OK(syscall(SYS_munmap, buffer, SIZE));
    EXPECT(map_into_hole(buffer, SIZE));
}

static void expect_both_to_notice(const struct neighbour *neighbour, void (*replace)(char *), char *buffer)
{
    EXPECT(is_fresh(buffer));
    neighbour->watch(buffer);
    replace(buffer);
    EXPECT(neighbour->noticed(buffer));
    EXPECT(wait_for_unpin(buffer, SIZE));
    EXPECT(is_fresh(buffer));
}

/* The second argument, if any, is "may_not_cache". */
static void live_beside(struct neighbour neighbour)
{
    char *early = map_filled(SIZE, 0);

    if (argument_is(0, "before"))
        neighbour.start();
    open_pin();
    expect_noticed(replace_by_madvise, map_filled(SIZE, 0));
    EXPECT(is_cached(early) || argument_is(1, "may_not_cache"));
    if (argument_is(0, "after"))
        neighbour.start();

    expect_both_to_notice(&neighbour, replace_by_munmap, early);
    expect_both_to_notice(&neighbour, replace_by_madvise, early);
    expect_both_to_notice(&neighbour, replace_by_munmap, map_filled(SIZE, 0));
    expect_noticed(replace_by_syscall, early);
    EXPECT(is_cached(map_filled(SIZE, 0)) || argument_is(1, "may_not_cache"));

    char *block = malloc(MAPPED_BLOCK), *middle = block + MAPPED_BLOCK / 2;
    EXPECT(is_fresh(middle));
    free(block);
    EXPECT(wait_for_unpin(middle, SIZE));
}

static void on_ucx_event(int type, const struct iovec *range, void *unused)
{
    note_release(range->iov_base, range->iov_len);
}

static void start_ucx(void)
{
    enum { VM_UNMAPPED = 1 << 17, PRIORITY = 1000 };

    load("libucs.so.0");
    int (*set_handler)(int, int, void *, void *) = symbol("ucm_set_event_handler");
    EXPECT_OK((signed char)set_handler(VM_UNMAPPED, PRIORITY, on_ucx_event, NULL));
}

CASE(lives_beside_ucx)
{
    live_beside((struct neighbour){start_ucx, await_report, was_reported});
}

/* Only the patcher starts, so no launcher and no socket is involved. */
static void start_open_mpi_patcher(void)
{
    load("libopen-pal.so.40");
    EXPECT_OK(((int (*)(void *, void *))symbol("opal_init_util"))(NULL, NULL));
    EXPECT_OK(((int (*)(void))symbol("opal_mem_hooks_init"))());
    EXPECT_OK(
        ((int (*)(void *, int))symbol("mca_base_framework_open"))(symbol("opal_memory_base_framework"), 0));
    EXPECT_OK(((int (*)(void *, void *))symbol("opal_mem_hooks_register_release"))(note_release, NULL));
}

CASE(lives_beside_open_mpi)
{
    live_beside((struct neighbour){start_open_mpi_patcher, await_report, was_reported});
}

/* A verbs domain that fimrc is told to leave alone keeps libfabric's cache. A new key shows a new region. */

static struct fid_domain *verbs;
static uint64_t old_key;

static uint64_t key_from_verbs(char *buffer)
{
    struct fid_mr *region = must_register(verbs, buffer, SIZE, REMOTE_RIGHTS);
    uint64_t key = fi_mr_key(region);

    must_close(region);
    return key;
}

static void cache_in_libfabric(char *buffer)
{
    old_key = key_from_verbs(buffer);
    EXPECT_THAT(key_from_verbs(buffer), ==, old_key);
}

static void start_verbs(void)
{
    verbs = open_link("verbs").domain;
    cache_in_libfabric(map_filled(SIZE, 0));
}

/* Its userfaultfd monitor may learn of the event a moment late. */
static bool libfabric_let_go(char *buffer)
{
    EXPECT_SOON(key_from_verbs(buffer) != old_key);
    return true;
}

CASE(lives_beside_libfabrics_monitor)
{
    live_beside((struct neighbour){start_verbs, cache_in_libfabric, libfabric_let_go});
}

static void set_forwarder_callback(void (*callback)(void *, size_t))
{
    void (**slot)(void *, size_t) = dlsym(RTLD_DEFAULT, "forwarder_callback");

    EXPECT(slot);
    *slot = callback;
}

static void start_forwarder(void)
{
    set_forwarder_callback(note_release);
}

CASE(lives_beside_a_forwarder)
{
    live_beside((struct neighbour){start_forwarder, await_report, was_reported});
}

static void *register_awaited(void *buffer)
{
    register_and_close(domain, buffer, SIZE, LOCAL_RIGHTS);
    return NULL;
}

/* Behind fimrc, the forwarder stands between a hook's invalidation and the call itself. */
static void register_in_between(void *start, size_t length)
{
    char *buffer = start;

    if (start && atomic_compare_exchange_strong(&awaited, &buffer, NULL))
        join_thread(spawn_thread(register_awaited, start));
}

static void replace_by_mmap(char *buffer)
{
    EXPECT(mmap(buffer, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == buffer);
}

CASE(registers_in_the_middle_of_a_release)
{
    void (*const replacements[])(char *) = {replace_by_madvise, replace_by_munmap, replace_by_mmap};

    open_pin();
    set_forwarder_callback(register_in_between);
    for (int i = 0; i < 3; i++) {
        char *buffer = cached_mapping();

        awaited = buffer;
        expect_noticed(replacements[i], buffer);
        EXPECT(!awaited);
    }

    char *block = malloc(MAPPED_BLOCK);
    EXPECT(is_cached(block));
    awaited = block;
    free(block);
    EXPECT(!awaited && wait_for_unpin(block, SIZE));
}

static void shrink_in_between(void *start, size_t length)
{
    if (!start && atomic_exchange(&awaited, NULL))
        EXPECT(sbrk(-SIZE) != MAP_FAILED);
}

/*
 * Another sbrk comes between the hook and its call, which then takes the buffer below the one that it named.
 */
CASE(moves_the_break_in_the_middle_of_an_sbrk)
{
    open_pin();
    set_forwarder_callback(shrink_in_between);
    cached_mapping();

    char *buffer = sbrk(2 * SIZE);
    EXPECT(is_cached(buffer));
    awaited = buffer;
    EXPECT(sbrk(-SIZE) == buffer + SIZE && !awaited);
    EXPECT(wait_for_unpin(buffer, SIZE));
}
