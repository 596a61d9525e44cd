/* What srun or mpirun tells a task about its job, through the environment. */
#ifndef TOOLS_CHECK_LAUNCHER_H
#define TOOLS_CHECK_LAUNCHER_H

#include <stdint.h>

struct task {
    uint64_t rank, count; /* Without a launcher, a process is rank 0 of 1. */
    uint64_t job;         /* A number that the tasks of one launch share, and other launches rarely do. */
};

struct task launcher_task(void);

#endif
