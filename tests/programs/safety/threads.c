/* Threads that end, signal handlers, and small stacks. */
#include "tests/programs/safety/safety.h"

#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <ucontext.h>

static char *shared;
static pthread_key_t last_words;

static void register_once_more(void *buffer)
{
    EXPECT(is_fresh(buffer));
}

static void *leave_a_region_open(void *buffer)
{
    EXPECT_OK(pthread_setspecific(last_words, buffer));
    EXPECT(is_fresh(shared));
    pthread_exit(must_register(domain, buffer, SIZE, LOCAL_RIGHTS));
}

CASE(ends_threads)
{
    open_pin();
    shared = cached_mapping();
    EXPECT_OK(pthread_key_create(&last_words, register_once_more));
    for (int round = 0; round < 300; round++) {
        char *buffer = map_filled(SIZE + PAGE, 0) + PAGE;
        struct fid_mr *region = join_thread(spawn_thread(leave_a_region_open, buffer));
        uint64_t calls = pin->counters->calls;

        EXPECT(is_fresh(buffer) && pin->counters->calls == calls);
        EXPECT_OK(munmap(buffer, SIZE));
        real_region(region);
        must_close(region);
    }
    EXPECT_OK(munmap(shared, SIZE));
    expect_nothing_pinned();
}

/* None of these calls is a cancellation point without fimrc. The first starts fimrc's threads. */
static void *work_while_cancelled(void *unused)
{
    char *block = malloc(MAPPED_BLOCK), *buffer = map_filled(SIZE, 0);

    EXPECT_OK(pthread_cancel(pthread_self()));
    for (int turn = 0; turn < 2; turn++) {
        register_and_close(domain, buffer, SIZE, LOCAL_RIGHTS);
        register_and_close(domain, block, SIZE, REMOTE_RIGHTS);
    }
    EXPECT_OK(munmap(buffer, SIZE));
    free(block);
    return NULL;
}

CASE(has_a_cancellation_pending)
{
    open_pin();
    EXPECT(join_thread(spawn_thread(work_while_cancelled, NULL)) != PTHREAD_CANCELED);
    expect_nothing_pinned();
    expect_cache_at_work(replace_by_munmap);
}

static void cancel_here(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_REGISTER && start == shared) {
        pthread_cancel(pthread_self());
        pthread_testcancel();
    }
}

static void *register_shared(void *unused)
{
    register_and_close(domain, shared, SIZE, LOCAL_RIGHTS);
    pthread_testcancel();
    return NULL;
}

/* A real provider writes to a descriptor, which is a cancellation point. */
CASE(is_cancelled_inside_the_provider)
{
    struct link link = open_link("pin");

    domain = link.domain;
    shared = map_filled(SIZE, 0);
    pin->settings->callback = cancel_here;
    EXPECT(join_thread(spawn_thread(register_shared, NULL)) == PTHREAD_CANCELED);
    pin->settings->callback = NULL;
    EXPECT(is_cached(shared));
    expect_noticed(replace_by_madvise, shared);
    close_link(&link);
}

CASE(cancels_busy_threads)
{
    struct link link = open_link("pin");

    domain = link.domain;
    for (int round = 0; round < 30; round++) {
        start_churn();
        for (int i = 0; i < CHURNERS; i++)
            EXPECT_OK(pthread_cancel(churners[i]));
        stop_churn();
    }
    expect_nothing_pinned();
    expect_cache_at_work(replace_by_munmap);
    close_link(&link);
}

static volatile sig_atomic_t replacements;

/* The second page goes, and comes back before any other thread could be given the hole. */
static void unmap_in_handler(int signal)
{
    int saved_errno = errno;

    EXPECT_OK(munmap(map_filled(PAGE, 1), PAGE));
    EXPECT_OK(munmap(shared + PAGE, PAGE));
    EXPECT(RAW(mmap, shared + PAGE, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1) > 0);
    shared[PAGE] = (char)++replacements;
    errno = saved_errno;
}

static void arm_timer(long microseconds)
{
    EXPECT_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL));
}

/* One signal at a time, at a random moment, so that the loop always gets on. */
CASE(unmaps_in_a_signal_handler)
{
    uint64_t seed = 1;

    open_pin();
    shared = cached_mapping();
    expect_cache_at_work(replace_by_munmap);
    signal(SIGALRM, unmap_in_handler);
    for (int round = 0; round < 2000; round++) {
        arm_timer(1 + random_below(&seed, 150));
        while (replacements == round) {
            char *block = malloc(8 * KIB);
            for (int turn = 0; turn < 2; turn++) {
                register_and_close(domain, block, 8 * KIB, LOCAL_RIGHTS);
                register_and_close(domain, shared, 2 * PAGE, LOCAL_RIGHTS);
            }
            free(block);
        }
        struct fid_mr *region = must_register(domain, shared, 2 * PAGE, LOCAL_RIGHTS);
        EXPECT(pin_matches(region, shared, 2 * PAGE));
        must_close(region);
    }
}

static void raise_once(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_AFTER_REGISTER) {
        pin->settings->callback = NULL;
        raise(SIGALRM);
    }
}

CASE(unmaps_in_the_middle_of_a_miss)
{
    open_pin();
    expect_cache_at_work(replace_by_munmap);
    shared = map_filled(SIZE, 0);
    signal(SIGALRM, unmap_in_handler);
    pin->settings->callback = raise_once;
    register_and_close(domain, shared, SIZE, LOCAL_RIGHTS);
    EXPECT_THAT(replacements, ==, 1);
    EXPECT(is_cached(shared));
}

/* Each step runs on a painted stack, as under a user-level thread library, and its depth is printed. */

enum { STACK_SIZE = 64 << 10, PAINT = 0x5a };
static char *block;

static void measure(const char *name, void (*step)(void))
{
    static char stack[STACK_SIZE];
    ucontext_t caller, callee;

    memset(stack, PAINT, sizeof stack);
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    callee.uc_link = &caller;
    makecontext(&callee, step, 0);
    swapcontext(&caller, &callee);
    size_t untouched = strspn(stack, (char[]){PAINT, 0});
    printf("%s %zu\n", name, sizeof stack - untouched);
}

static void use_mapping(void)
{
    register_and_close(domain, shared, SIZE, LOCAL_RIGHTS);
}

static void use_slices(void)
{
    for (size_t i = 0; i < 64; i++)
        register_and_close(domain, block + i * 6000, 6000, LOCAL_RIGHTS);
}

static void change_mapping(void)
{
    madvise(shared, SIZE, MADV_DONTNEED);
    use_mapping();
    mprotect(shared, PAGE, PROT_READ);
    EXPECT(mmap(shared, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == shared);
    use_mapping();
    shared = mremap(shared, SIZE, 64 * SIZE, MREMAP_MAYMOVE);
    use_mapping();
    syscall(SYS_madvise, shared, SIZE, MADV_DONTNEED);
    use_mapping();
    munmap(shared + PAGE, PAGE);
}

static void turn_over_blocks(void)
{
    block = realloc(block, 2 * MAPPED_BLOCK);
    for (int turn = 0; turn < 8; turn++) {
        register_and_close(domain, block, SIZE, turn < 2 ? REMOTE_RIGHTS : LOCAL_RIGHTS);
        free(block);
        block = malloc(MIB);
    }
}

static void run_into_the_limit(void)
{
    pin->settings->max_regions = 2;
    for (size_t i = 0; i < 8; i++)
        register_and_close(domain, block + i * PAGE, PAGE, FI_REMOTE_READ);
}

CASE(measures_its_stack)
{
    open_pin();
    shared = map_filled(SIZE, 0);
    block = memset(malloc(MIB), 1, MIB);
    measure("first_miss", use_mapping);
    measure("hit", use_mapping);
    measure("widening", use_slices);
    measure("mapping_calls", change_mapping);
    measure("allocator", turn_over_blocks);
    measure("eviction", run_into_the_limit);
}
