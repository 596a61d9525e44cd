/*
 * Eight threads register, verify through the pin, close, free, remap and fork at random.
 *
 * usage: stress runs OPERATIONS SEED [watched|hooked|hidden_free [pin|verbs|efa]]
 * "watched" adds calls that go around libc. The seed fixes each thread's choices, though not their
 * interleaving.
 */
#include "tests/programs/support/echo.h"
#include "tests/programs/support/kernel.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { THREADS = 8, SLOTS = 24, CELLS = 8, PROVIDER_REGIONS = 56, CHUNK = 3000, STALL_MS = 60000 };

/* Readers register the buffer. A writer replaces its pages and gives them a stamp that no page had before. */
static struct slot {
    pthread_rwlock_t lock;
    char *start;
    size_t size;
    bool mapped;
} slots[SLOTS];

struct worker {
    uint64_t seed, operations;
};

static struct fid_domain *domains[2];
static struct echo *echoes[2];              /* NULL on the pin provider */
static struct fid_mr *_Atomic cells[CELLS]; /* regions that stay open for any thread to close */
static _Atomic uint64_t progress, stamps, forks;
static atomic_int working = THREADS;
static bool around_libc;

static size_t below(struct worker *worker, size_t bound)
{
    return random_below(&worker->seed, bound);
}

static void stamp(char *start, size_t size)
{
    wmemset((wchar_t *)start, (wchar_t)(++stamps * 0x9e3779b1), size / sizeof(wchar_t));
}

static void close_if_open(struct fid_mr *region)
{
    if (region)
        must_close(region);
}

/* From libfabric 2.6 two threads that miss in one provider's cache can corrupt it, with fimrc or without. */
static struct fid_mr *register_on(size_t side, char *start, size_t length, uint64_t access)
{
    static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

    if (!echoes[side] || fi_version() < FI_VERSION(2, 6))
        return must_register(domains[side], start, length, access);
    pthread_mutex_lock(&locks[side]);
    struct fid_mr *region = must_register(domains[side], start, length, access);
    pthread_mutex_unlock(&locks[side]);
    return region;
}

/* One operation. A region left in a cell may outlive its pages, and is then only closed. */
static void use(struct worker *worker, char *start, size_t length, uint64_t access, bool may_linger)
{
    /* A provider's caches have one monitor between them, so there both domains get each buffer. */
    const size_t side = echoes[0] ? below(worker, 2) : (uintptr_t)start >> 20 & 1;
    struct fid_mr *region = register_on(side, start, length, access);

    if (echoes[side] && !echo_matches(echoes[side], region, start, length))
        FAIL("stale bytes in %zu at %p", length, (void *)start);
    if (!echoes[side] && !pin_matches(region, start, length))
        FAIL("stale bytes in %zu at %p, from registration %llu", length, (void *)start,
             (unsigned long long)real_region(region).serial);
    if (may_linger && !below(worker, 16))
        region = atomic_exchange(&cells[below(worker, CELLS)], region);
    close_if_open(region);
    worker->operations++;
}

/* Mostly the same few ranges, as programs do; without reuse fimrc would back off and cache nothing. */
static void use_slot(struct worker *worker, const struct slot *slot)
{
    size_t choice = below(worker, 100), chunks = slot->size / CHUNK;

    if (choice < 70) {
        use(worker, slot->start, CHUNK, LOCAL_RIGHTS, true);
    } else if (choice < 85) {
        for (int turn = 0; turn < 2; turn++)
            use(worker, slot->start + slot->size - 512, 512, choice % 2 ? REMOTE_RIGHTS : FI_REMOTE_READ,
                true);
    } else if (choice < 94) {
        size_t offset = below(worker, slot->size - 1), room = slot->size - offset;
        use(worker, slot->start + offset, 1 + below(worker, room < 8 * KIB ? room : 8 * KIB), FI_SEND, true);
    } else if (choice < 99) {
        for (size_t chunk = below(worker, chunks), count = 0; chunk + 1 < chunks && count < 4;
             chunk++, count++)
            use(worker, slot->start + chunk * CHUNK, 3 * CHUNK / 2, LOCAL_RIGHTS, true);
    } else {
        use(worker, slot->start, slot->size, LOCAL_RIGHTS, true);
    }
}

static size_t random_size(struct worker *worker)
{
    return (1 + below(worker, 4)) * (4 * KIB << below(worker, 5));
}

static void empty_slot(struct slot *slot, bool by_asm)
{
    if (!slot->mapped)
        free(slot->start);
    else
        EXPECT_OK(by_asm ? RAW(munmap, slot->start, slot->size) : munmap(slot->start, slot->size));
}

static void fill_slot(struct worker *worker, struct slot *slot)
{
    slot->size = random_size(worker);
    slot->mapped = below(worker, 2);
    slot->start = slot->mapped ? mmap(NULL, slot->size, READ_WRITE, ANONYMOUS, -1, 0) : malloc(slot->size);
}

static void resize_slot(struct slot *slot, size_t size)
{
    slot->start =
        slot->mapped ? mremap(slot->start, slot->size, size, MREMAP_MAYMOVE) : realloc(slot->start, size);
    slot->size = size;
}

static void replace_pages(struct worker *worker, struct slot *slot)
{
    size_t choice = below(worker, 8), offset = below(worker, slot->size) / PAGE * PAGE;
    bool by_asm = around_libc && !below(worker, 3);

    if (choice < 2) {
        resize_slot(slot, random_size(worker));
    } else if (choice < 4 && slot->mapped) {
        EXPECT_OK(by_asm ? RAW(madvise, slot->start + offset, 1, MADV_DONTNEED)
                         : madvise(slot->start + offset, 1, MADV_DONTNEED));
    } else if (choice == 4 && slot->mapped) {
        EXPECT(mmap(slot->start, slot->size, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == slot->start);
    } else {
        empty_slot(slot, by_asm);
        fill_slot(worker, slot);
    }
    EXPECT(slot->start && slot->start != MAP_FAILED);
    stamp(slot->start, slot->size);
    worker->operations++;
}

/* The pattern that parking serves. */
static void turn_over_a_block(struct worker *worker)
{
    size_t size = 2 * KIB << 3 * below(worker, 3);

    for (int turn = 0; turn < 5; turn++) {
        char *block = malloc(size);

        stamp(block, size);
        use(worker, block, size, LOCAL_RIGHTS, false);
        free(block);
    }
    if (!below(worker, 32))
        malloc_trim(0);
}

/* The slot is locked, so its buffer is whole in the child, whose first write gives it pages of its own. */
static void fork_and_use(struct worker *worker, struct slot *slot)
{
    pid_t child = fork();

    if (!child) {
        alarm(STALL_MS / 1000);
        /* A real provider's domain is of no use to a child. */
        for (int turn = 0; turn < 2 && pin; turn++) {
            stamp(slot->start, slot->size);
            use(worker, slot->start, CHUNK, LOCAL_RIGHTS, false);
        }
        empty_slot(slot, false);
        _exit(pin && pin->counters->inherited_closes != 0);
    }
    await_child(child);
    worker->operations++;
    forks++;
}

static void act(struct worker *worker)
{
    struct slot *slot = &slots[below(worker, SLOTS)];
    size_t choice = below(worker, 10000);

    if (choice < 50) {
        turn_over_a_block(worker);
        return;
    }
    if (choice < 450) {
        pthread_rwlock_wrlock(&slot->lock);
        replace_pages(worker, slot);
    } else {
        pthread_rwlock_rdlock(&slot->lock);
        (choice < 453 ? fork_and_use(worker, slot) : use_slot(worker, slot));
    }
    pthread_rwlock_unlock(&slot->lock);
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    for (uint64_t share = (number_argument(0, 0) + THREADS - 1) / THREADS; worker->operations < share;) {
        act(worker);
        atomic_store_explicit(&progress, worker->seed, memory_order_relaxed);
    }
    working--;
    return NULL;
}

static void await_workers(void)
{
    for (uint64_t seen = 0, since = now_ms(); working; sleep_ms(20)) {
        if (seen != progress) {
            seen = progress;
            since = now_ms();
        }
        if (now_ms() - since > STALL_MS)
            FAIL("no thread has got on for a minute");
    }
}

static uint64_t run_workers(uint64_t seed)
{
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    uint64_t operations = 0;

    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){next_random(&seed)};
        threads[i] = spawn_thread(work, &workers[i]);
    }
    await_workers();
    for (int i = 0; i < THREADS; i++) {
        join_thread(threads[i]);
        operations += workers[i].operations;
    }
    return operations;
}

/* Returns the number of operations, once every region has been closed and every buffer released. */
static uint64_t run_and_release(void)
{
    struct worker founder = {number_argument(1, 1)};

    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        pthread_rwlock_init(&slot->lock, NULL);
        fill_slot(&founder, slot);
        stamp(slot->start, slot->size);
    }

    const uint64_t operations = run_workers(founder.seed);
    for (int i = 0; i < CELLS; i++)
        close_if_open(cells[i]);
    for (int i = 0; i < SLOTS; i++)
        empty_slot(&slots[i], false);
    return operations;
}

static uint64_t run_on_pin(void)
{
    struct link links[] = {open_link("pin"), open_link("pin")};

    for (int i = 0; i < 2; i++)
        domains[i] = links[i].domain;
    pin->settings->max_regions = PROVIDER_REGIONS;

    const uint64_t operations = run_and_release();
    if (strcmp(argument(2, ""), "hidden_free") != 0)
        EXPECT_SOON(pin->counters->live_regions == 0);
    for (int i = 0; i < 2; i++)
        close_link(&links[i]);
    EXPECT_THAT(pin->counters->pinned_bytes, ==, 0);
    return operations;
}

/* The domains stay open, so the exit finds their caches running. */
static uint64_t run_on(const char *provider)
{
    for (int i = 0; i < 2; i++) {
        echoes[i] = open_echo(provider);
        domains[i] = echoes[i]->connection.link.domain;
    }

    const long pinned_kib = echo_pinned_kib();
    const uint64_t operations = run_and_release();
    /* Each guarded cache keeps the page with which the reaper makes it unpin. */
    const long own_kib = getenv("FIMRC_MONITOR") ? 2 * (long)(PAGE / KIB) : 0;
    EXPECT_SOON(echo_pinned_kib() >= pinned_kib && echo_pinned_kib() <= pinned_kib + own_kib);
    return operations;
}

CASE(runs)
{
    const char *provider = argument(3, "pin");

    around_libc = !strcmp(argument(2, ""), "watched");
    if (around_libc)
        need_userfaultfd();

    const uint64_t operations = strcmp(provider, "pin") == 0 ? run_on_pin() : run_on(provider);
    printf("%llu operations, %llu of them forks\n", (unsigned long long)operations,
           (unsigned long long)forks);
}
