#include "tests/programs/cost/execute.h"

#include "tests/programs/support/kernel.h"

#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* The address space beyond the plan's, for the heap's gaps, the threads' stacks and fimrc's spare bytes. */
#define ADDRESS_MARGIN (32 * MIB)
/* Released memory that fimrc may leave pinned for a moment. */
#define SPARE (4 * MIB)

enum { THREAD_STACK = 256 << 10, TIME_LIMIT_S = 60, FIRST_SPARE_UID = 100000 };

struct buffer {
    char *start;
    size_t size;
    enum source source;
    bool widened;
};

struct open_region {
    struct fid_mr *region;
    struct buffer *buffer;
    size_t asked;
    struct pin_region_info real;
};

static struct fi_info *info;
static struct outcome *outcome; /* It is shared with the child. */
static struct fid_domain *domain;
static struct buffer buffers[BUFFERS];
static struct open_region regions[MAX_OPEN];
static int open_count, step_number;
static _Atomic uint64_t requests;

__attribute__((noreturn, format(printf, 1, 2))) static void fault(const char *format, ...)
{
    const int length = sprintf(outcome->fault, "step %d: ", step_number);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(outcome->fault + length, sizeof outcome->fault - length, format, arguments);
    _exit(0);
}

static void *allocate_from(enum source source, size_t size)
{
    void *start = NULL;

    switch (source) {
    case FROM_CALLOC:
        return calloc(size, 1);
    case FROM_REALLOC:
        return realloc(malloc(16), size); /* NOLINT(clang-analyzer-unix.Malloc) */
    case FROM_REALLOCARRAY:
        return reallocarray(NULL, size, 1);
    case FROM_POSIX_MEMALIGN:
        errno = posix_memalign(&start, 8192, size);
        return start;
    case FROM_ALIGNED_ALLOC:
        return aligned_alloc(64, (size + 63) / 64 * 64);
    case FROM_MEMALIGN:
        return memalign(256, size);
    case FROM_VALLOC:
        return valloc(size);
    case FROM_PVALLOC:
        return pvalloc(size);
    case FROM_MMAP:
        start = mmap(NULL, size, READ_WRITE, ANONYMOUS, -1, 0);
        return start == MAP_FAILED ? NULL : start;
    default:
        return malloc(size);
    }
}

static void touch(struct buffer *buffer, size_t length)
{
    for (size_t offset = 0; offset < length && offset < buffer->size; offset += PAGE)
        buffer->start[offset] = 1;
}

static void allocate(struct buffer *buffer, const struct step *step, size_t size)
{
    *buffer = (struct buffer){allocate_from(step->source, size), size, step->source};
    if (!buffer->start)
        fault("an allocation of %zu bytes failed", size);
    if (step->source == FROM_CALLOC && !all_bytes_are(buffer->start, size < 64 * KIB ? size : 64 * KIB, 0))
        fault("calloc returned old bytes");
    touch(buffer, step->touched);
}

/* Without fimrc the pages are free at once, and a program that is short of memory counts on that. */
static void release(struct buffer *buffer, size_t pinned)
{
    if (buffer->source != FROM_MMAP) {
        free(buffer->start);
        return;
    }
    EXPECT_OK(munmap(buffer->start, buffer->size));
    if (pinned > SPARE && pin->overlapping(buffer->start, buffer->size))
        fault("%zu unmapped bytes are still pinned", pinned);
}

static void resize(struct buffer *buffer, const struct step *step)
{
    if (buffer->source == FROM_MMAP)
        buffer->start = mremap(buffer->start, buffer->size, step->size, MREMAP_MAYMOVE);
    else
        buffer->start = realloc(buffer->start, step->size);
    if (!buffer->start || buffer->start == MAP_FAILED)
        fault("resizing to %zu bytes failed", step->size);
    buffer->size = step->size;
    buffer->widened = false;
    touch(buffer, step->touched);
}

/* Slices may overlap and belong to different threads, so a byte depends only on the step and the turn. */
static struct open_region open_region(struct buffer *buffer, size_t offset, const struct step *step, int turn,
                                      void *context)
{
    struct open_region open = {.buffer = buffer, .asked = step->length};
    char *start = buffer->start + offset;
    char *probe = start + (turn % 2 ? step->length - 1 : 0);

    *probe = (char)(step_number * 8 + turn);
    requests++;
    const int result = fi_mr_reg(domain, start, step->length, step->access, 0, 0, 0, &open.region, context);
    if (result != 0)
        fault("a registration of %zu bytes failed with %d", step->length, result);
    if (!pin_matches(open.region, probe, 1))
        fault("a transfer carried stale bytes");
    open.real = real_region(open.region);
    if (open.real.length > step->length && !__atomic_exchange_n(&buffer->widened, true, __ATOMIC_RELAXED)) {
        outcome->widened_blocks++;
        outcome->widened_bytes += buffer->size;
    }
    return open;
}

static bool is_first_holder(int index)
{
    for (int i = 0; i < index; i++)
        if (regions[i].real.serial == regions[index].real.serial)
            return false;
    return true;
}

static size_t held_bytes(const struct buffer *buffer)
{
    size_t bytes = 0;

    for (int i = 0; i < open_count; i++)
        if (regions[i].buffer == buffer && is_first_holder(i))
            bytes += regions[i].real.length;
    return bytes;
}

static void check_held(struct buffer *buffer)
{
    const size_t block = buffer->source == FROM_MMAP ? buffer->size : malloc_usable_size(buffer->start);
    size_t asked = 0;

    for (int i = 0; i < open_count; i++)
        if (regions[i].buffer == buffer)
            asked += regions[i].asked;
    if (held_bytes(buffer) > asked + block)
        fault("open regions pin %zu bytes for %zu asked of a buffer of %zu", held_bytes(buffer), asked,
              block);
}

static void close_down_to(int count)
{
    while (open_count > count)
        must_close(regions[--open_count].region);
}

struct share {
    const struct step *step;
    int thread, turn;
};

static void *open_share(void *argument)
{
    const struct share *share = argument;
    const struct step *step = share->step;

    for (int i = share->thread; i < step->count; i += step->threads) {
        struct open_region *open = &regions[open_count + i];

        *open = open_region(&buffers[step->buffer], step->offset + i * step->stride, step, share->turn,
                            step->own_contexts ? open : NULL);
        if (step->hold == HOLD_BRIEFLY)
            must_close(open->region);
    }
    return NULL;
}

static void open_slices(const struct step *step, int turn)
{
    struct share shares[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    pthread_attr_t small_stack;

    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, THREAD_STACK);
    for (int i = 0; i < step->threads; i++)
        shares[i] = (struct share){step, i, turn};
    for (int i = 1; i < step->threads; i++)
        if (pthread_create(&threads[i], &small_stack, open_share, &shares[i]) != 0)
            fault("a thread could not be started");
    open_share(&shares[0]);
    for (int i = 1; i < step->threads; i++)
        join_thread(threads[i]);
    pthread_attr_destroy(&small_stack);
}

static void use_slices(const struct step *step)
{
    const int open_before = open_count;

    for (int turn = 0; turn < step->turns; turn++) {
        open_slices(step, turn);
        if (step->hold == HOLD_BRIEFLY)
            continue;
        open_count += step->count;
        check_held(&buffers[step->buffer]);
        if (step->hold == HOLD_FOR_THE_ROUND)
            close_down_to(open_before);
    }
}

static void cycle(const struct step *step)
{
    struct buffer buffer;

    for (int turn = 0; turn < step->turns; turn++) {
        allocate(&buffer, step, step->size - step->stride * (turn * 3 % 5) / 4);
        must_close(open_region(&buffer, 0, step, turn, NULL).region);
        release(&buffer, step->length);
    }
}

/* The kernel gives a child its own copy of every pinned page. */
static void fork_a_child(void)
{
    const pid_t child = fork();
    size_t held = 0;

    if (child == 0)
        _exit(0);
    if (child < 0)
        fault("fork failed");

    const size_t pinned = pin->counters->pinned_bytes;
    await_child(child);
    for (int i = 0; i < BUFFERS; i++)
        held += held_bytes(&buffers[i]);
    if (pinned > held)
        fault("%zu idle bytes were pinned at a fork", pinned - held);
}

static void take_step(const struct step *step)
{
    struct buffer *buffer = &buffers[step->buffer];

    switch (step->action) {
    case ALLOCATE:
        allocate(buffer, step, step->size);
        break;
    case RELEASE:
        release(buffer, 0);
        break;
    case RESIZE:
        resize(buffer, step);
        break;
    case DISCARD:
        EXPECT_OK(madvise(buffer->start, buffer->size, MADV_DONTNEED));
        break;
    case SLICES:
        use_slices(step);
        break;
    case CYCLE:
        cycle(step);
        break;
    case OVERREACH:
        if (allocate_from(step->source, step->size) || errno != ENOMEM)
            fault("asking for too much did not give ENOMEM");
        break;
    case FORK:
        fork_a_child();
        break;
    case CLOSE_ALL:
        close_down_to(0);
        break;
    }
}

static void set_limit(int resource, size_t bytes)
{
    struct rlimit limit;

    EXPECT_OK(getrlimit(resource, &limit));
    if (bytes < limit.rlim_max)
        limit.rlim_cur = bytes;
    EXPECT_OK(setrlimit(resource, &limit));
}

/*
 * The kernel counts whole pages, of which a block has more in one run than in the other. So the provider
 * enforces the plan's limit, and the kernel's is a little higher. It binds root only under another user id.
 */
static void limit_pinning(size_t bytes)
{
    set_limit(RLIMIT_MEMLOCK, bytes + 2 * MAX_OPEN * PAGE + MIB);
    if (getuid() == 0 && setuid(FIRST_SPARE_UID + getpid()) == 0)
        prctl(PR_SET_DUMPABLE, 1);
}

static bool fills_a_large_buffer(const struct plan *plan)
{
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].touched > SPARE)
            return true;
    return false;
}

/* Opens the domain, and lets fimrc start its threads. */
static void start_up(const struct plan *plan)
{
    char *page = map_filled(PAGE, 0);
    struct fid_fabric *fabric;

    if (plan->pin_limit)
        limit_pinning(plan->pin_limit);
    /* Each further arena would take 64 MiB of address space, at a moment that varies from run to run. */
    if (plan->address_limit)
        mallopt(M_ARENA_MAX, 1);
    /* In the heap, one stray small block decides whether a large one is reused, with fimrc or without. */
    if (fills_a_large_buffer(plan))
        mallopt(M_MMAP_THRESHOLD, SPARE);
    EXPECT_OK(fi_fabric(info->fabric_attr, &fabric, NULL));
    EXPECT_OK(fi_domain(fabric, info, &domain, NULL));
    EXPECT_OK(fi_open_ops(&domain->fid, PIN_OPS, 0, (void **)&pin, NULL));
    register_and_close(domain, page, PAGE, LOCAL_RIGHTS);
    pin->settings->max_bytes = plan->pin_limit;
    if (plan->address_limit)
        set_limit(RLIMIT_AS, process_status("VmSize") * KIB + plan->address_limit + ADDRESS_MARGIN);
}

static uint64_t cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void run_plan(const struct plan *plan)
{
    start_up(plan);

    const uint64_t registrations = pin->counters->registrations, bytes = pin->counters->total_bytes;
    const long resident = process_status("VmRSS");
    const uint64_t began_ns = cpu_ns();
    for (step_number = 1; step_number <= plan->step_count; step_number++)
        take_step(&plan->steps[step_number - 1]);
    close_down_to(0);
    /* The closes that fimrc has put off belong to its cost. */
    EXPECT_OK(fi_close(&domain->fid));
    outcome->cpu_ns = cpu_ns() - began_ns;
    outcome->requests = requests;
    outcome->registrations = pin->counters->registrations - registrations;
    outcome->registered_bytes = pin->counters->total_bytes - bytes;

    const long peak = process_status("VmHWM");
    outcome->peak_resident = peak > resident ? (peak - resident) * KIB : 0;
}

void prepare_to_execute(void)
{
    const pid_t trial = fork();

    /* This skips the program where the provider cannot pin. */
    if (trial == 0) {
        open_link("pin");
        _exit(0);
    }
    await_child(trial);
    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for("pin"), &info));
    outcome = mmap(NULL, sizeof *outcome, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(outcome != MAP_FAILED);
}

struct outcome execute(uint64_t seed)
{
    struct plan plan;
    int status;

    make_plan(seed, &plan);
    *outcome = (struct outcome){0};
    fflush(stdout);

    const pid_t child = fork();
    if (child == 0) {
        alarm(TIME_LIMIT_S);
        run_plan(&plan);
        _exit(0);
    }
    EXPECT(child > 0 && waitpid(child, &status, 0) == child);
    if (status != 0)
        sprintf(outcome->fault, "it ended with wait status %#x", status);
    return *outcome;
}
