/* UCX's registration cache at its fastest: no limits, and a back end that does nothing. See subject.h. */
#ifndef TESTS_BENCH_UCX_H
#define TESTS_BENCH_UCX_H

#include <limits.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp_version.h>
#include <ucs/memory/rcache.h>

#define ALIGNMENT_PER_CALL (UCP_API_VERSION >= UCP_VERSION(1, 16))

struct named_region {
    ucs_rcache_region_t region;
    uint64_t name;
};

static ucs_rcache_t *subject;
static _Atomic uint64_t registrations;

static ucs_status_t name_region(void *context, ucs_rcache_t *cache, void *argument,
                                ucs_rcache_region_t *region, uint16_t flags)
{
    ((struct named_region *)region)->name = ++registrations;
    return UCS_OK;
}

static void drop_region(void *context, ucs_rcache_t *cache, ucs_rcache_region_t *region)
{
}

static void describe_region(void *context, ucs_rcache_t *cache, ucs_rcache_region_t *region, char *text,
                            size_t size)
{
    *text = '\0';
}

static inline void subject_open(const char *provider)
{
    static const ucs_rcache_ops_t ops = {
        .mem_reg = name_region, .mem_dereg = drop_region, .dump_region = describe_region};
    const ucs_rcache_params_t parameters = {
        .region_struct_size = sizeof(struct named_region),
#if !ALIGNMENT_PER_CALL
        .alignment = page_size(),
        .max_alignment = page_size(),
#endif
        .ucm_events = UCM_EVENT_VM_UNMAPPED,
        .ucm_event_priority = 1000,
        .ops = &ops,
        .max_regions = ULONG_MAX,
        .max_size = SIZE_MAX,
        .max_unreleased = SIZE_MAX,
    };

    EXPECT_OK(ucs_rcache_create(&parameters, "bench", NULL, &subject));
}

static inline void subject_use(char *start, size_t size, uint64_t rights, uint64_t key, uint64_t *name)
{
    ucs_rcache_region_t *region;

#if ALIGNMENT_PER_CALL
    EXPECT_OK(ucs_rcache_get(subject, start, size, UCS_RCACHE_MIN_ALIGNMENT, PROT_READ | PROT_WRITE, NULL,
                             &region));
#else
    EXPECT_OK(ucs_rcache_get(subject, start, size, PROT_READ | PROT_WRITE, NULL, &region));
#endif
    if (name)
        *name = ((struct named_region *)region)->name;
    ucs_rcache_region_put(subject, region);
}

static inline void subject_facts(void)
{
    fact("ucx_registrations", (double)registrations);
    fact("ucx_major", UCP_API_MAJOR);
    fact("ucx_minor", UCP_API_MINOR);
}

#endif
