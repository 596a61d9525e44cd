/* Hits, misses and invalidations in a table of 4 KiB regions. Built once for each cache in subject.h. */
#include "tests/bench/subject.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { SIZE = 4096, BATCH = 5, ATTEMPTS = 8, MOST_SAMPLED = 4096 };

static struct lane {
    _Alignas(128) char *buffers;
    uint64_t first_key, random;
    double began, ended;
    bool preempted;
} lanes[2];
static size_t regions, visited, stride;
static uint64_t rights = LOCAL_RIGHTS;

static inline void use(const struct lane *lane, size_t which, uint64_t *name)
{
    subject_use(lane->buffers + which * stride, SIZE, rights, lane->first_key + which, name);
}

/* Each buffer is used twice, since a cache may stop admitting ranges that never return. */
static void fill(struct lane *lane, char *buffers)
{
    lane->buffers = buffers;
    lane->random = lane->first_key = (uint64_t)(lane - lanes) * regions + 1;
    for (size_t i = 0; i < 2 * regions; i++)
        use(lane, i / 2, NULL);
}

static void open_table(void)
{
    subject_open(argument(0, "tcp"));
    visited = regions = number_argument(1, 1);
    stride = stride_for(SIZE);
}

static double hit_in(struct lane *lane, size_t count)
{
    const struct lane own = *lane;
    const size_t choices = visited, spacing = regions / visited;
    uint64_t random = lane->random;
    const double took = TIMED(count, use(&own, random_below(&random, choices) * spacing, NULL));

    lane->random = random;
    return took;
}

static double hit_alone(size_t count)
{
    return hit_in(lanes, count);
}

/*
 * The share of buffers whose registration is another on a second pass: how a cache with no counters is
 * checked.
 */
static double share_renamed(void)
{
    static uint64_t names[MOST_SAMPLED];
    const size_t sampled = regions < MOST_SAMPLED ? regions : MOST_SAMPLED;
    size_t renamed = 0;

    for (size_t i = 0; i < 2 * sampled; i++) {
        const uint64_t before = names[i % sampled];

        use(lanes, i % sampled, &names[i % sampled]);
        renamed += i >= sampled && names[i % sampled] != before;
    }
    return (double)renamed / (double)sampled;
}

/* hit PROVIDER REGIONS [VISITED [local|remote [private|shared]]] */
CASE(hit)
{
    open_table();
    visited = number_argument(2, regions);
    if (!strcmp(argument(3, "local"), "remote"))
        rights |= REMOTE_RIGHTS;
    if (!strcmp(argument(4, "private"), "shared"))
        fill(lanes, mmap(NULL, regions * stride, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    else
        fill(lanes, reserve(regions * stride));
    serve(hit_alone);
    fact("renamed", share_renamed());
    subject_facts();
}

/* Other forms of a hit, on one buffer */

enum { SLICES = 16 };

static double hit_by_slice(size_t count)
{
    char *const buffer = lanes->buffers;

    return TIMED(count, subject_use(buffer + turn % SLICES * SIZE, SIZE, LOCAL_RIGHTS, 0, NULL));
}

static double hit_by_attr(size_t count)
{
    char *const buffer = lanes->buffers;

    return TIMED(count, subject_use_by_attr(buffer, SLICES * SIZE, LOCAL_RIGHTS));
}

static double hit_by_context(size_t count)
{
    char *const buffer = lanes->buffers;

    return TIMED(count, subject_use_with_context(buffer, SLICES * SIZE, LOCAL_RIGHTS, (void *)turn));
}

/* hit_by PROVIDER slice|regattr|context */
CASE(hit_by)
{
    const char *form = argument(1, "slice");

    subject_open(argument(0, "pin"));
    lanes->buffers = reserve(SLICES * SIZE);
    subject_use(lanes->buffers, SLICES * SIZE, LOCAL_RIGHTS, 0, NULL);
    if (strcmp(form, "slice") == 0)
        serve(hit_by_slice);
    else
        serve(strcmp(form, "regattr") == 0 ? hit_by_attr : hit_by_context);
    subject_facts();
}

/* Two threads */

static sem_t partner_go, partner_done;
static _Atomic size_t arrivals;
static size_t lane_count;
static cpu_set_t allowed;

static void keep_to_cpu(int nth)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    for (int cpu = 0; !CPU_COUNT(&one); cpu++)
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0)
            CPU_SET(cpu, &one);
    EXPECT_OK(sched_setaffinity(0, sizeof one, &one));
}

static long preemptions(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

static void run_lane(struct lane *lane)
{
    const long before = preemptions();

    for (arrivals++; arrivals % 2;) /* a sleeping barrier would stagger the starts */
        continue;
    lane->began = now_ns();
    hit_in(lane, lane_count);
    lane->ended = now_ns();
    lane->preempted = preemptions() != before;
}

static void *partner(void *buffers)
{
    fill(&lanes[1], buffers);
    keep_to_cpu(1);
    while (sem_post(&partner_done) == 0 && sem_wait(&partner_go) == 0)
        run_lane(&lanes[1]);
    return NULL;
}

/* From the first start to the last end, so threads that failed to overlap count against the cache. */
static double hit_together(size_t count)
{
    lane_count = count;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        sem_post(&partner_go);
        run_lane(lanes);
        sem_wait(&partner_done);
        if (!lanes[0].preempted && !lanes[1].preempted)
            break;
    }
    return lanes[lanes[1].ended > lanes[0].ended].ended - lanes[lanes[1].began < lanes[0].began].began;
}

/* threads PROVIDER REGIONS same|apart */
CASE(threads)
{
    pthread_t thread;

    EXPECT_OK(sched_getaffinity(0, sizeof allowed, &allowed));
    if (CPU_COUNT(&allowed) < 2)
        skip_program("two threads need two cores");
    open_table();
    fill(lanes, reserve(regions * stride));
    sem_init(&partner_go, 0, 0);
    sem_init(&partner_done, 0, 0);
    char *buffers = strcmp(argument(2, "same"), "same") ? reserve(regions * stride) : lanes[0].buffers;
    EXPECT_OK(pthread_create(&thread, NULL, partner, buffers));
    sem_wait(&partner_done);
    keep_to_cpu(0);
    serve(hit_together);
    subject_facts();
}

/* Turnover: discard a few regions from all over the table, and register them again. */

static bool timing_misses;

static double turn_over(size_t count)
{
    double invalidating = 0, missing = 0;

    EXPECT(count % BATCH == 0);
    for (size_t done = 0; done < count; done += BATCH) {
        const size_t part = regions / BATCH;
        size_t chosen[BATCH];

        for (size_t i = 0; i < BATCH; i++)
            chosen[i] = i * part + random_below(&lanes->random, part);
        invalidating += TIMED(BATCH, madvise(lanes->buffers + chosen[turn] * stride, SIZE, MADV_DONTNEED));
        missing += TIMED(BATCH, use(lanes, chosen[turn], NULL));
        for (size_t i = 0; i < BATCH; i++)
            use(lanes, chosen[i], NULL);
    }
    return timing_misses ? missing : invalidating;
}

/* turnover PROVIDER REGIONS miss|invalidation */
CASE(turnover)
{
    open_table();
    timing_misses = !strcmp(argument(2, "miss"), "miss");
    fill(lanes, reserve(regions * stride));
    serve(turn_over);
    subject_facts();
}
