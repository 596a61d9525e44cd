/* A block that has been registered is resized and freed as its allocator would have done it. */
#include "tests/programs/safety/safety.h"

#include <dlfcn.h>
#include <stdio.h>

static void *expose(void *block)
{
    for (int use = 0; use < 2; use++)
        register_and_close(domain, block, PAGE, REMOTE_RIGHTS);
    return block;
}

CASE(doubles_sparse_buffers)
{
    enum { BUFFERS = 40 };
    char *buffers[BUFFERS];

    open_pin();
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = expose(malloc(3 * MIB));

    const long before_kib = field_of("/proc/self/status", "VmRSS: %ld");
    for (int i = 0; i < BUFFERS; i++)
        EXPECT(buffers[i] = realloc(buffers[i], 6 * MIB));
    EXPECT_THAT(field_of("/proc/self/status", "VmRSS: %ld") - before_kib, <, 8 * 1024);
}

CASE(shrinks_aligned_buffers)
{
    open_pin();
    for (int i = 0; i < 20; i++) {
        const uintptr_t buffer = (uintptr_t)expose(aligned_alloc(PAGE, 64 * KIB));
        char *shrunk = realloc((void *)buffer, 16 * KIB);

        EXPECT((uintptr_t)shrunk == buffer);
        free(shrunk);
    }
}

static void *function(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);

    EXPECT(address);
    return address;
}

static void send_and_free(char *block)
{
    const uint64_t rights = argument_is(1, "remote") ? REMOTE_RIGHTS : LOCAL_RIGHTS;

    register_and_close(domain, memset(block, 1, SIZE), SIZE, rights);
    free(block);
}

static void use_mimalloc_heap(void)
{
    void *(*create)(void) = function("mi_heap_new");
    void *(*allocate)(void *, size_t) = function("mi_heap_malloc");
    void (*destroy)(void *) = function("mi_heap_destroy");
    void *heap = create();

    for (int i = 0; i < 8; i++)
        send_and_free(allocate(heap, SIZE));
    destroy(heap);
}

static void use_jemalloc_arena(void)
{
    int (*control)(const char *, void *, size_t *, void *, size_t) = function("mallctl");
    void *(*allocate)(size_t, int) = function("mallocx");
    unsigned arena;
    char command[64];

    EXPECT_OK(control("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0));
    for (int i = 0; i < 8; i++)
        send_and_free(allocate(SIZE, (arena + 1) << 20 | 1 << 8)); /* That arena, and no thread cache. */
    EXPECT_OK(control("thread.tcache.flush", NULL, NULL, NULL, 0));
    snprintf(command, sizeof command, "arena.%u.destroy", arena);
    EXPECT_OK(control(command, NULL, NULL, NULL, 0));
}

static void close_slowly(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE)
        sleep_ms(1);
}

/* usage: destroys_its_own_heaps jemalloc|mimalloc local|remote */
CASE(destroys_its_own_heaps)
{
    enum { OBJECTS = 16 };
    char *objects[OBJECTS];

    open_pin();
    pin->settings->callback = close_slowly;
    for (int connection = 0; connection < 10; connection++) {
        if (argument_is(0, "jemalloc"))
            use_jemalloc_arena();
        else
            use_mimalloc_heap();
        for (int i = 0; i < OBJECTS; i++)
            objects[i] = memset(malloc(SIZE), 'A' + i, SIZE);
        sleep_ms(15);
        for (int i = 0; i < OBJECTS; i++) {
            EXPECT(all_bytes_are(objects[i], SIZE, 'A' + i));
            free(objects[i]);
        }
    }
}

static void *send_and_end(void *unused)
{
    for (int i = 0; i < 8; i++)
        send_and_free(malloc(SIZE));
    return NULL;
}

/* mimalloc gives the pages of a thread that has ended to whichever heap needs some. */
CASE(destroys_a_heap_after_a_worker_has_ended)
{
    enum { OBJECTS = 700 };
    static int *objects[OBJECTS];
    void *(*create)(void) = function("mi_heap_new");
    void *(*allocate)(void *, size_t) = function("mi_heap_malloc");
    void (*destroy)(void *) = function("mi_heap_destroy");

    open_pin();
    for (int round = 0; round < 3; round++) {
        join_thread(spawn_thread(send_and_end, NULL));

        void *heap = create();
        for (int i = 0; i < OBJECTS; i++)
            EXPECT(allocate(heap, SIZE));
        destroy(heap);
        for (int i = 0; i < OBJECTS; i++)
            *(objects[i] = malloc(SIZE)) = i;
        sleep_ms(300);
        for (int i = 0; i < OBJECTS; i++) {
            EXPECT_THAT(*objects[i], ==, i);
            free(objects[i]);
        }
    }
}

/* usage: allocates_for_each_message BYTES */
CASE(allocates_for_each_message)
{
    const size_t size = number_argument(0, 0);

    open_pin();
    for (int i = 0; i < 100; i++) {
        char *block = malloc(size);

        register_and_close(domain, block, size, LOCAL_RIGHTS);
        free(block);
    }
    EXPECT_THAT(pin->counters->registrations, <, 20);
}

CASE(follows_its_messages_with_a_vector)
{
    const size_t size = 48 * MIB;
    void *(*operator_new)(size_t) = function("_Znwm");

    open_pin();

    const long before_kib = field_of("/proc/self/status", "VmRSS: %ld");
    for (int i = 0; i < 6; i++) {
        char *block = memset(malloc(size), i, size);

        register_and_close(domain, block, size, LOCAL_RIGHTS);
        free(block);
    }
    memset(operator_new(size), 1, size);
    EXPECT_THAT(field_of("/proc/self/status", "VmHWM: %ld") - before_kib, <, 72 * 1024);
}

static void allocate_while_closing(enum pin_event event, void *start, size_t length)
{
    static void *volatile block;

    if (event == PIN_BEFORE_CLOSE) {
        free(block = malloc(MIB));
        sleep_ms(20);
    }
}

/* tcmalloc holds its lock as it returns pages. After a wait in vain, no release would wait for a while. */
CASE(has_tcmalloc_return_registered_pages)
{
    const size_t size = 16 * MIB;
    void (*operator_delete)(void *) = function("_ZdlPv");
    void (*release)(void) = function("MallocExtension_ReleaseFreeMemory");
    char *block = memset(malloc(size), 1, size);

    open_pin();
    pin->settings->callback = allocate_while_closing;
    register_and_close(domain, block, size, LOCAL_RIGHTS);
    operator_delete(block);
    release();

    char *mapping = map_filled(size, 1);
    register_and_close(domain, mapping, size, LOCAL_RIGHTS);
    EXPECT_OK(munmap(mapping, size));
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
}
