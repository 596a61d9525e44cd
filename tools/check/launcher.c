#include "tools/check/launcher.h"

#include "base/integer.h"
#include "shim/config/quantity.h"

#include <stdlib.h>

/*
 * Slurm comes last, since under mpirun in a job it numbers the launcher's daemons. Its count is the step's,
 * because a batch script has a rank and SLURM_NTASKS too, but runs alone.
 */
static const struct {
    const char *rank, *count;
    const char *job[2];
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE", "SLURM_JOB_ID"}},
    {"PMI_RANK", "PMI_SIZE", {"PMI_JOBID", "SLURM_JOB_ID"}},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_STEP_ID", "SLURM_JOB_ID"}},
};

static bool read_count(const char *variable, uint64_t *count)
{
    const char *value = getenv(variable);

    return value && count_parse(value, count);
}

static uint64_t add_to_hash(uint64_t hash, const char *variable)
{
    for (const char *at = getenv(variable); at && *at; at++)
        hash = hash_u64(hash + (uint8_t)*at);
    return hash_u64(hash + 1);
}

struct task launcher_task(void)
{
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        struct task task;

        if (!read_count(launchers[i].rank, &task.rank) || !read_count(launchers[i].count, &task.count))
            continue;
        task.job = add_to_hash(add_to_hash(0, launchers[i].job[0]), launchers[i].job[1]);
        return task;
    }
    return (struct task){.rank = 0, .count = 1};
}
