/* The programs of the suite `cost`, timed. Each round runs the next one. */
#include "tests/bench/worker.h"
#include "tests/programs/cost/execute.h"

static uint64_t seed, faults;

/* The machine's noise only ever adds, so the cheapest run stands for all of them. */
static double run_next_program(size_t count)
{
    uint64_t least_ns = UINT64_MAX;

    seed++;
    for (size_t run = 0; run < count; run++) {
        const struct outcome outcome = execute(seed);

        faults += outcome.fault[0] != 0;
        if (outcome.cpu_ns < least_ns)
            least_ns = outcome.cpu_ns;
    }
    return (double)least_ns * (double)count;
}

CASE(generated)
{
    prepare_to_execute();
    serve(run_next_program);
    fact("faults", (double)faults);
}
