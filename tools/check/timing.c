#include "tools/check/timing.h"

#include "base/clock.h"
#include "base/integer.h"
#include "tools/check/endpoint.h"
#include "tools/check/ways.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A batch that lasts this long hides the cost of reading the clock. */
#define BATCH_NS (MILLISECOND / 2)

enum { SAMPLES = 5, BATCHES = 3 };

static uint64_t time_batch(void *buffer, size_t size, uint64_t turns)
{
    const uint64_t began_ns = clock_ns();

    for (uint64_t turn = 0; turn < turns; turn++)
        region_close(region_open(buffer, size, FI_READ | FI_WRITE));
    return clock_ns() - began_ns;
}

/* The fastest of several batches counts, since any of them may have lost the processor for a while. */
static uint64_t time_repeat(void *buffer, size_t size)
{
    uint64_t turns = 2;
    uint64_t fastest_ns = UINT64_MAX;

    while (time_batch(buffer, size, turns) < BATCH_NS)
        turns *= 2;
    for (size_t batch = 0; batch < BATCHES; batch++)
        fastest_ns = min_u64(fastest_ns, time_batch(buffer, size, turns));
    return fastest_ns / turns;
}

static int compare_times(const void *one, const void *other)
{
    const uint64_t a = *(const uint64_t *)one;
    const uint64_t b = *(const uint64_t *)other;

    return (a > b) - (a < b);
}

static uint64_t median(uint64_t times_ns[SAMPLES])
{
    qsort(times_ns, SAMPLES, sizeof *times_ns, compare_times);
    return times_ns[SAMPLES / 2];
}

struct message timing_measure(size_t size)
{
    struct message answer = message_answer(OUTCOME_RIGHT, "measured");
    uint64_t first_ns[SAMPLES], repeat_ns[SAMPLES];

    for (size_t i = 0; i < SAMPLES; i++) {
        /* The pages are touched beforehand, so their faults do not count as registering. */
        void *buffer = memset(map_memory(size), 1, size);

        first_ns[i] = time_batch(buffer, size, 1);
        repeat_ns[i] = time_repeat(buffer, size);
        munmap(buffer, size);
    }
    answer.first_ns = median(first_ns);
    answer.repeat_ns = median(repeat_ns);
    return answer;
}
