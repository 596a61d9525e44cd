/*
 * A worker is one side of a comparison. It sets up a CASE, prints "ready", and then answers each line
 * "WARM COUNT" from the driver with the cost of one of COUNT operations, taken after WARM untimed ones.
 * At the end of its input it prints facts, "name=value", from which the driver checks what was measured.
 */
#ifndef TESTS_BENCH_WORKER_H
#define TESTS_BENCH_WORKER_H

#include "tests/programs/support/support.h"

/* Does `count` operations and returns their cost together, as a rule in nanoseconds. */
typedef double (*operation)(size_t count);

void serve(operation run);
void fact(const char *name, double value);
double now_ns(void);

/* Private anonymous memory that is resident only where touched. */
char *reserve(size_t length);
void touch(char *start, size_t length);
size_t page_size(void);
/* The distance between buffers of this size that leaves a page between them, so that none merge. */
size_t stride_for(size_t size);

#define TIMED(count, statement)                                                                              \
    ({                                                                                                       \
        const double began_ = now_ns();                                                                      \
        for (size_t turn = 0; turn < (count); turn++) {                                                      \
            statement;                                                                                       \
        }                                                                                                    \
        now_ns() - began_;                                                                                   \
    })

#endif
