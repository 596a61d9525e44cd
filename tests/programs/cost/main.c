/* Generated programs, for the suite `cost` to run without and with fimrc. */
#include "tests/programs/cost/execute.h"

#include <inttypes.h>
#include <stdio.h>

/* usage: run FIRST_SEED COUNT. Prints each program's outcome on a line, in the order of the structure. */
CASE(run)
{
    const uint64_t first = number_argument(0, 1);

    prepare_to_execute();
    for (uint64_t seed = first; seed < first + number_argument(1, 1); seed++) {
        const struct outcome outcome = execute(seed);

        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n",
               outcome.requests, outcome.registrations, outcome.registered_bytes, outcome.widened_blocks,
               outcome.widened_bytes, outcome.peak_resident, outcome.cpu_ns, outcome.fault);
    }
}

/* usage: steps SEED */
CASE(steps)
{
    struct plan plan;

    make_plan(number_argument(0, 1), &plan);
    print_plan(&plan);
}
