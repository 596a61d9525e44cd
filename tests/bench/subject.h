/*
 * The cache that lookups.c measures: UCX's with SUBJECT_UCX, else whatever answers libfabric's public calls.
 */
#ifndef TESTS_BENCH_SUBJECT_H
#define TESTS_BENCH_SUBJECT_H

#include "tests/bench/worker.h"

#include <string.h>

#ifdef SUBJECT_UCX

#include "tests/bench/ucx.h"

#define subject_use_by_attr(start, size, rights) subject_use(start, size, rights, 0, NULL)
#define subject_use_with_context(start, size, rights, context) subject_use(start, size, rights, 0, NULL)

#else

#include "tests/fakes/efa/efa.h"

static struct fid_domain *subject;

static inline void subject_open(const char *provider)
{
    const bool implicit = strcmp(provider, "efa-implicit") == 0;
    struct fi_info *hints = hints_for(implicit ? "efa" : provider);

    if (implicit)
        hints->domain_attr->mr_mode &= ~FI_MR_LOCAL;
    subject = open_link_with(hints).domain;
}

/*
 * Registers and closes. `name`, unless NULL, gets a number that differs from one real registration to the
 * next.
 */
static inline void subject_use(char *start, size_t size, uint64_t rights, uint64_t key, uint64_t *name)
{
    struct fid_mr *region;

    EXPECT_OK(fi_mr_reg(subject, start, size, rights, 0, key, 0, &region, NULL));
    if (name)
        *name = fi_mr_key(region);
    EXPECT_OK(fi_close(&region->fid));
}

static inline void subject_use_by_attr(char *start, size_t size, uint64_t rights)
{
    const struct iovec range = {start, size};
    const struct fi_mr_attr attr = {.mr_iov = &range, .iov_count = 1, .access = rights};
    struct fid_mr *region;

    EXPECT_OK(fi_mr_regattr(subject, &attr, 0, &region));
    EXPECT_OK(fi_close(&region->fid));
}

static inline void subject_use_with_context(char *start, size_t size, uint64_t rights, void *context)
{
    struct fid_mr *region;

    EXPECT_OK(fi_mr_reg(subject, start, size, rights, 0, 0, 0, &region, context));
    EXPECT_OK(fi_close(&region->fid));
}

static inline void subject_facts(void)
{
    if (efa_counters())
        fact("efa_pins", (double)efa_counters()->pins);
    fact("libfabric_major", FI_MAJOR(fi_version()));
    fact("libfabric_minor", FI_MINOR(fi_version()));
}

#endif
#endif
