/* The cache that lookups.c measures: UCX's with SUBJECT_UCX, else whatever answers libfabric's public calls.
 */
#ifndef TESTS_BENCH_SUBJECT_H
#define TESTS_BENCH_SUBJECT_H

#include "tests/bench/worker.h"

#include <string.h>

#ifdef SUBJECT_UCX

#include "tests/bench/ucx.h"

#else

static struct fid_domain *subject;

static inline void subject_open(const char *provider)
{
    subject = open_link(provider).domain;
}

/* Registers and closes. `name`, unless NULL, gets a number that differs from one real registration to the
 * next. */
static inline void subject_use(char *start, size_t size, uint64_t rights, uint64_t key, uint64_t *name)
{
    struct fid_mr *region;

    EXPECT_OK(fi_mr_reg(subject, start, size, rights, 0, key, 0, &region, NULL));
    if (name)
        *name = fi_mr_key(region);
    EXPECT_OK(fi_close(&region->fid));
}

static inline void subject_facts(void)
{
    fact("libfabric_major", FI_MAJOR(fi_version()));
    fact("libfabric_minor", FI_MINOR(fi_version()));
}

#endif
#endif
