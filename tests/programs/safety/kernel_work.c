/* How much work fimrc gives the kernel in large mappings and among many threads. Only counts are judged. */
#include "tests/programs/safety/safety.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <threads.h>

enum { POOL = 64 << 20, HUGE_PAGE = 2 << 20, ROUNDS = 200 };

static _Atomic uint64_t calls, unwatched_bytes;

#ifdef SECCOMP_USER_NOTIF_FLAG_CONTINUE
static _Atomic int listener = -1;

static void *tally_calls(void *unused)
{
    while (listener < 0)
        sleep_ms(1);
    for (;;) {
        struct seccomp_notif call = {0};

        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
            continue;
        calls++;
        if (call.data.nr == SYS_ioctl && (uint32_t)call.data.args[1] == UFFDIO_UNREGISTER)
            unwatched_bytes += ((const struct uffdio_range *)call.data.args[2])->len;

        struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    return NULL;
}

/* Counts this system call from now on, on this thread and on those that it starts. */
static void start_counting(uint32_t number)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof code / sizeof *code, code};

    spawn_thread(tally_calls, NULL);
    EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    listener = RAW(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (listener < 0)
        skip_program("seccomp cannot pass calls to a listener");
}
#else
static void start_counting(uint32_t number)
{
    skip_program("these headers lack seccomp's listener");
}
#endif

static void use_twice(char *buffer)
{
    for (int turn = 0; turn < 2; turn++)
        register_and_close(domain, buffer, SIZE, LOCAL_RIGHTS);
}

/* The kernel visits every page on which a watch ends. */
CASE(discards_slots_of_a_large_pool)
{
    uint64_t seed = 1;

    need_userfaultfd();
    open_pin();
    start_counting(SYS_ioctl);

    char *pool = map_apart(POOL);
    for (int round = 0; round < ROUNDS; round++) {
        char *slot = pool + random_below(&seed, POOL / SIZE) * SIZE;

        use_twice(slot);
        replace_by_madvise(slot);
    }
    EXPECT_THAT(unwatched_bytes, >, 0);
    EXPECT_THAT(unwatched_bytes, <, 4 * ROUNDS * SIZE);
    expect_noticed(replace_by_asm, pool);
}

static char *grow(char *buffer, size_t size)
{
    if (argument_is(0, "realloc"))
        return realloc(buffer, size + SIZE);
    return size ? mremap(buffer, size, size + SIZE, MREMAP_MAYMOVE) : map_apart(SIZE);
}

/* usage: appends_to_a_large_buffer realloc|mremap */
CASE(appends_to_a_large_buffer)
{
    char *buffer = NULL;

    need_userfaultfd();
    open_pin();
    start_counting(SYS_ioctl);
    for (size_t round = 0; round < ROUNDS; round++) {
        buffer = grow(buffer, round * SIZE);
        EXPECT(buffer && buffer != MAP_FAILED);
        if (round % 3 == 0)
            EXPECT(is_cached(buffer + round * SIZE));
        EXPECT(is_fresh(buffer));
    }
    EXPECT_THAT(unwatched_bytes, <, 2 * ROUNDS * SIZE);
    expect_noticed(replace_by_asm, buffer + (-(uintptr_t)buffer & (PAGE - 1)));
}

/* A mapping that is cut inside a huge page loses that page. */
CASE(discards_whole_huge_pages)
{
    uint64_t seed = 1;
    uintptr_t start;
    char line[512];

    need_userfaultfd();
    open_pin();

    char *pool = map_apart(POOL + HUGE_PAGE);
    pool += -(uintptr_t)pool & (HUGE_PAGE - 1);
    for (int round = 0; round < ROUNDS; round++) {
        use_twice(pool + random_below(&seed, POOL / SIZE) * SIZE);
        EXPECT_OK(
            madvise(pool + random_below(&seed, POOL / HUGE_PAGE) * HUGE_PAGE, HUGE_PAGE, MADV_DONTNEED));

        FILE *maps = fopen("/proc/self/maps", "r");
        while (fgets(line, sizeof line, maps))
            if ((start = strtoul(line, NULL, 16)) - (uintptr_t)pool < POOL)
                EXPECT_THAT(start % HUGE_PAGE, ==, 0);
        fclose(maps);
    }
}

static int stay(void *unused)
{
    return pause();
}

/* The hooks do not see these mappings being made writable memory, so each might be some thread's stack. */
CASE(misses_beside_many_c11_threads)
{
    enum { THREADS = 200 };
    thrd_t thread;

    need_userfaultfd();
    open_pin();
    for (int i = 0; i < THREADS; i++)
        EXPECT(thrd_create(&thread, stay, NULL) == thrd_success);
    start_counting(SYS_get_robust_list);
    for (int round = 0; round < 2 * ROUNDS; round++) {
        char *buffer = map_apart(SIZE);

        EXPECT(is_cached(buffer));
        EXPECT_OK(munmap(buffer, SIZE));
    }
    EXPECT_THAT(calls, >, 0);
    EXPECT_THAT(calls, <, 2 * ROUNDS * THREADS / 8);
}

/* From Linux 6.17 one call moves several mappings, unless userfaultfd watches them. */
CASE(moves_a_large_buffer_with_its_guard_page)
{
    const size_t size = 4 * MIB;
    char *buffer = map_apart(size), *target = map_apart(size);

    open_pin();
    EXPECT(is_fresh(buffer));
    EXPECT_OK(mprotect(buffer + size - PAGE, PAGE, PROT_NONE));
    puts(mremap(buffer, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target ? "moved" : "refused");
}

static atomic_bool growing;

/* A hook that waits for this close gives up after a second, so this gives up sooner. */
static void close_after_growth(enum pin_event event, void *start, size_t length)
{
    for (int waited_ms = 0; event == PIN_BEFORE_CLOSE && growing; waited_ms++) {
        EXPECT_THAT(waited_ms, <, 700);
        sleep_ms(1);
    }
}

/* The pages stay the program's, so nothing is gained by a wait for the reaper. */
CASE(appends_to_a_cached_buffer)
{
    const size_t size = MAPPED_BLOCK;
    char *buffer = argument_is(0, "realloc") ? malloc(size) : map_apart(size);

    open_pin();
    for (size_t i = 0; i < 4; i++)
        EXPECT(is_cached(buffer + i * 2 * SIZE));
    pin->settings->callback = close_after_growth;
    growing = true;
    buffer = grow(buffer, size);
    growing = false;
    EXPECT(is_fresh(buffer));
}

static void *serve_one_request(void *store)
{
    EXPECT(is_fresh(store));
    return NULL;
}

static void *accept_requests(void *main_thread)
{
    char *store = map_apart(SIZE);

    join_thread((pthread_t)main_thread);
    for (int request = 0; request < 20; request++)
        join_thread(spawn_thread(serve_one_request, store));
    EXPECT_THAT(pin->counters->registrations, ==, 1);
    return NULL;
}

/* The acceptor never calls fimrc, and the process must still end with it. */
CASE(serves_requests_after_main_has_ended)
{
    open_pin();
    spawn_thread(accept_requests, (void *)pthread_self());
    pthread_exit(NULL);
}
