#include "tests/programs/cost/plan.h"

#include <stdio.h>

/* Writing to new pages is what takes the time, so the largest buffers are touched only at their start. */
#define LARGEST_FILLED (2 * MIB)
#define SPARSE_FILL (64 * KIB)

/* The plan so far, and what the program has at the end of it. */
struct planner {
    uint64_t random;
    struct plan *plan;
    size_t sizes[BUFFERS]; /* 0 where there is no buffer */
    enum source sources[BUFFERS];
    size_t open_bytes;
    int open_count;
};

static uint64_t below(struct planner *planner, uint64_t limit)
{
    return random_below(&planner->random, limit);
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Each power of two between the bounds is about as likely as any other. */
static size_t size_between(struct planner *planner, size_t least, size_t most)
{
    const size_t size = least << below(planner, 64 - __builtin_clzl(most / least));

    return smaller(size + below(planner, 2) * below(planner, size), most);
}

static void add(struct planner *planner, struct step step)
{
    if (planner->plan->step_count < MAX_STEPS)
        planner->plan->steps[planner->plan->step_count++] = step;
}

static void close_all(struct planner *planner)
{
    if (planner->open_count)
        add(planner, (struct step){CLOSE_ALL});
    planner->open_count = 0;
    planner->open_bytes = 0;
}

static size_t address_room(const struct planner *planner)
{
    size_t room = planner->plan->address_limit ? planner->plan->address_limit : 1024 * MIB;

    for (int i = 0; i < BUFFERS; i++)
        room -= planner->sizes[i];
    return room;
}

static size_t pin_room(const struct planner *planner)
{
    return (planner->plan->pin_limit ? planner->plan->pin_limit : 32 * MIB) - planner->open_bytes;
}

/* Chooses `size` and `touched`. Returns false if there is no room. */
static bool choose_size(struct planner *planner, struct step *step)
{
    const size_t room = address_room(planner);
    const uint64_t kind = below(planner, 100);

    if (room < 4 * MIB)
        return false;
    if (kind < 2 && room >= 32 * MIB) {
        step->size = step->touched = size_between(planner, 6 * MIB, 24 * MIB);
    } else if (kind < 30 && room >= 64 * MIB) {
        step->size = size_between(planner, 40 * MIB, smaller(room, 160 * MIB));
        step->touched = SPARSE_FILL;
    } else {
        step->size = size_between(planner, kind < 45 ? 256 : 64 * KIB, LARGEST_FILLED);
        step->touched = below(planner, 4) ? step->size : smaller(step->size, SPARSE_FILL);
    }
    return true;
}

static uint64_t choose_access(struct planner *planner)
{
    static const uint64_t rights[] = {
        FI_RECV, FI_READ | FI_RECV, LOCAL_RIGHTS,    LOCAL_RIGHTS,
        FI_SEND, FI_REMOTE_READ,    FI_REMOTE_WRITE, LOCAL_RIGHTS | REMOTE_RIGHTS};

    return rights[below(planner, sizeof rights / sizeof *rights)];
}

/* Registering makes pages resident, so of a sparse buffer only the start is used. */
static size_t usable_part(size_t size)
{
    return size < 40 * MIB ? size : LARGEST_FILLED / 2;
}

static void plan_allocation(struct planner *planner, int buffer)
{
    struct step step = {ALLOCATE, buffer};

    step.source = below(planner, 4) ? below(planner, SOURCES) : FROM_MMAP;
    if (!choose_size(planner, &step))
        return;
    planner->sizes[buffer] = step.size;
    planner->sources[buffer] = step.source;
    add(planner, step);
}

static void plan_slices(struct planner *planner, int buffer)
{
    const size_t span = usable_part(planner->sizes[buffer]);
    struct step step = {SLICES, buffer};

    if (pin_room(planner) < 64 * KIB || planner->open_count > MAX_OPEN / 2)
        close_all(planner);
    step.access = choose_access(planner);
    step.hold = below(planner, 3);
    step.own_contexts = below(planner, 3);
    step.turns = step.hold == HOLD_ON ? 1 : 1 + (int)below(planner, 4);
    step.threads = below(planner, 6) ? 1 : 2 + (int)below(planner, MAX_THREADS - 1);
    step.length = smaller(below(planner, 5) ? size_between(planner, 64, span) : span, pin_room(planner));
    step.offset = below(planner, 2) * below(planner, (span - step.length) / 2 + 1);
    step.count = (int)smaller(size_between(planner, 1, 64), pin_room(planner) / step.length);

    /* The slices are spread evenly, or adjoin, or are all the same. */
    const size_t widest_stride = (span - step.offset - step.length) / step.count;
    const uint64_t layout = below(planner, 8);
    if (layout < 4)
        step.stride = widest_stride;
    else if (layout < 7)
        step.stride = smaller(step.length, widest_stride);
    if (step.hold == HOLD_ON) {
        planner->open_count += step.count;
        planner->open_bytes += step.count * step.length;
    }
    add(planner, step);
}

static void plan_cycle(struct planner *planner, int buffer)
{
    struct step step = {CYCLE, buffer};

    if (pin_room(planner) < 64 * KIB)
        close_all(planner);
    step.source = below(planner, SOURCES);
    step.access = choose_access(planner);
    if (!choose_size(planner, &step))
        return;
    step.turns = step.touched > LARGEST_FILLED ? 4 : 3 + (int)below(planner, 4);
    step.stride = below(planner, 2) * (step.size / 4);

    const size_t span = smaller(usable_part(step.size), step.size - step.stride);
    step.length = smaller(below(planner, 2) ? span : size_between(planner, 64, span), pin_room(planner));
    add(planner, step);
}

static void plan_change(struct planner *planner, int buffer)
{
    const uint64_t choice = below(planner, 4);
    struct step step = {RESIZE, buffer};

    close_all(planner);
    if (choice == 0 && choose_size(planner, &step)) {
        planner->sizes[buffer] = step.size;
        add(planner, step);
    } else if (choice == 1 && planner->sources[buffer] == FROM_MMAP) {
        add(planner, (struct step){DISCARD, buffer});
    } else {
        planner->sizes[buffer] = 0;
        add(planner, (struct step){RELEASE, buffer});
    }
}

void make_plan(uint64_t seed, struct plan *plan)
{
    struct planner planner = {seed, plan};

    *plan = (struct plan){0};
    if (!below(&planner, 4))
        plan->pin_limit = size_between(&planner, MIB, 4 * MIB);
    if (!below(&planner, 3))
        plan->address_limit = size_between(&planner, 96 * MIB, 192 * MIB);

    const int buffers = 2 + (int)below(&planner, BUFFERS - 1);
    for (uint64_t left = 6 + below(&planner, 12); left; left--) {
        const int buffer = (int)below(&planner, buffers);
        const uint64_t choice = below(&planner, 100);

        if (choice < 3)
            add(&planner, (struct step){FORK});
        else if (choice < 5)
            add(&planner, (struct step){OVERREACH, buffer, below(&planner, SOURCES), (size_t)1 << 60});
        else if (!planner.sizes[buffer] && choice < 40)
            plan_cycle(&planner, buffer);
        else if (!planner.sizes[buffer])
            plan_allocation(&planner, buffer);
        else if (choice < 75)
            plan_slices(&planner, buffer);
        else
            plan_change(&planner, buffer);
    }
}

static void print_step(const struct step *step)
{
    static const char *const sources[] = {"malloc",         "calloc",        "realloc",  "reallocarray",
                                          "posix_memalign", "aligned_alloc", "memalign", "valloc",
                                          "pvalloc",        "mmap"};
    static const char *const holds[] = {"closed at once", "closed after each round", "left open"};

    switch (step->action) {
    case ALLOCATE:
        printf("buffer %d = %s of %zu bytes, %zu touched\n", step->buffer, sources[step->source], step->size,
               step->touched);
        break;
    case RELEASE:
        printf("release buffer %d\n", step->buffer);
        break;
    case RESIZE:
        printf("resize buffer %d to %zu bytes, %zu touched\n", step->buffer, step->size, step->touched);
        break;
    case DISCARD:
        printf("discard buffer %d\n", step->buffer);
        break;
    case SLICES:
        printf("%d rounds of %d slices of buffer %d: %zu bytes at %zu + n * %zu, access %#lx, %s, %s, %d "
               "threads\n",
               step->turns, step->count, step->buffer, step->length, step->offset, step->stride,
               (unsigned long)step->access, step->own_contexts ? "a context each" : "no context",
               holds[step->hold], step->threads);
        break;
    case CYCLE:
        printf(
            "%d turns: %s of %zu bytes less up to %zu, touch %zu, register %zu with access %#lx, release\n",
            step->turns, sources[step->source], step->size, step->stride, step->touched, step->length,
            (unsigned long)step->access);
        break;
    case OVERREACH:
        printf("%s of too much\n", sources[step->source]);
        break;
    case FORK:
        puts("fork");
        break;
    case CLOSE_ALL:
        puts("close every region");
        break;
    }
}

void print_plan(const struct plan *plan)
{
    if (plan->pin_limit)
        printf("    it may pin %zu bytes\n", plan->pin_limit);
    if (plan->address_limit)
        printf("    it may allocate %zu bytes\n", plan->address_limit);
    for (int i = 0; i < plan->step_count; i++) {
        printf("%2d. ", i + 1);
        print_step(&plan->steps[i]);
    }
}
