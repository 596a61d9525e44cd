/*
 * FIMRC_VERBS: programs that call libibverbs themselves. They read `addr` and `length` from the ibv_mr and
 * may re-register it, so a region serves only its exact request, and one holder at a time.
 */
#include "base/clock.h"
#include "base/fork.h"
#include "base/program_threads.h"
#include "cache/hit.h"
#include "shim/core/libraries.h"
#include "shim/core/limits.h"
#include "shim/core/path.h"
#include "shim/core/runtime.h"
#include "shim/ofi/provider_miss.h"
#include "shim/ofi/subscribe.h"
#include "shim/verbs/next.h"
#include "shim/verbs/room.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

enum { MOST_DOMAINS = 256 };
enum { ACCESS_RELAXED_ORDERING = 1 << 20 };

/* Other flags pass through: on-demand paging pins nothing, and windows are bound where we cannot see. */
static const unsigned cacheable_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                         IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                                         IBV_ACCESS_ZERO_BASED | ACCESS_RELAXED_ORDERING;

static const unsigned peer_writes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

struct protection_domain {
    _Atomic(struct ibv_pd *) pd; /* NULL for a free slot, BEING_SET while it is filled */
    struct ibv_context *context;
    struct domain *domain;
};

#define BEING_SET ((struct ibv_pd *)1)

struct verbs_call {
    struct call call;
    enum verbs_function function;
    void *next;
    struct ibv_pd *pd;
    uint64_t iova;
    unsigned access;
};

static INHERITED struct protection_domain domains[MOST_DOMAINS];
static INHERITED _Atomic uint32_t domains_used;

/* The options are left unread, and so unremarked, unless this one is set. */
static bool wanted(void)
{
    static INHERITED _Atomic enum { UNDECIDED, NO, YES } answer;

    if (unlikely(answer == UNDECIDED))
        answer = getenv("FIMRC_VERBS") && runtime_enabled() && options.verbs ? YES : NO;
    return answer == YES;
}

/* libfabric's providers are served through fi_mr_reg, and what they register for themselves is theirs. */
static bool from_program(const void *caller)
{
    static __thread struct {
        const void *caller;
        bool from_program;
    } memos[8];
    __auto_type memo = &memos[hash_u64((uintptr_t)caller) >> 61];

    if (memo->caller != caller) {
        memo->from_program = !library_is_libfabric(caller);
        memo->caller = caller;
    }
    return memo->from_program;
}

static int deregister(struct ibv_mr *mr)
{
    provider_depth++;
    const int result = NEXT(DEREG, ibv_dereg_mr, CONTEXT_OF(mr))(mr);
    provider_depth--;
    return result;
}

/* front[0] is set once the region has become the program's own. */
static int close_for_real(const struct partition *partition, struct entry *entry)
{
    (void)partition;
    return entry->front[0] ? 0 : deregister(load_relaxed(entry->handle));
}

static struct domain *open_domain(struct ibv_pd *pd)
{
    __typeof__(ibv_query_device) *query = verbs_next(QUERY_DEVICE, pd->context);
    struct domain *domain = calloc(1, sizeof *domain);
    struct ibv_device_attr *device = calloc(1, sizeof *device);

    if (domain) {
        program_threads_add_fabric();
        runtime_start();
        domain->path = path_from_options();
        domain->rules = (struct reuse_rules){.widest_fit = FIT_EXACT,
                                             .pins = true,
                                             .exclusive = true,
                                             .exact_rights = true,
                                             .remote_rights = RIGHTS_REMOTE,
                                             .close = close_for_real};
        domain->keeps_remote_keys = true; /* We see no trouble here, but the user has asked for this. */
        domain_open(domain, "libibverbs", pd->context->device->name, NULL);
        if (domain->caching && device && query && query(pd->context, device) == 0)
            limits_note_device((uint64_t)device->max_mr);
    }
    free(device);
    return domain;
}

/* Two threads may each add the same domain; both records are used and both are drained. */
static NOINLINE struct domain *add_domain(struct ibv_pd *pd)
{
    for (uint32_t i = 0; i < MOST_DOMAINS; i++) {
        struct ibv_pd *expected = NULL;
        if (!atomic_compare_exchange_strong(&domains[i].pd, &expected, BEING_SET))
            continue;
        atomic_raise_to(&domains_used, i + 1);

        struct domain *domain = open_domain(pd);
        domains[i].context = pd->context;
        domains[i].domain = domain;
        domains[i].pd = domain ? pd : NULL;
        return domain;
    }
    return NULL;
}

static struct domain *domain_of(struct ibv_pd *pd)
{
    for (uint32_t i = 0; i < domains_used; i++)
        if (domains[i].pd == pd)
            return domains[i].domain;
    return add_domain(pd);
}

static int perform(struct call *call, struct range range)
{
    const struct verbs_call *verbs = (const struct verbs_call *)call;
    void *function = verbs->next, *address = (void *)range.start;

    if (verbs->function == REG)
        call->handle =
            ((__typeof__(ibv_reg_mr) *)function)(verbs->pd, address, range_size(range), (int)verbs->access);
    else
        call->handle = ((__typeof__(ibv_reg_mr_iova2) *)function)(verbs->pd, address, range_size(range),
                                                                  verbs->iova, verbs->access);
    if (call->handle)
        return 0;
    return errno > 0 ? -errno : -EINVAL;
}

/* libibverbs' own ibv_reg_mr calls ibv_reg_mr_iova2, which comes back here and must not be served either. */
static void forward(struct verbs_call *verbs, const void *caller)
{
    struct call *call = &verbs->call;
    struct attempt attempt = attempt_begin();

    do {
        if (load_relaxed(domains_are_guarded) && !provider_depth && !from_program(caller))
            subscribe_prepare(call->request.range);
        provider_depth++;
        perform(call, call->request.range);
        provider_depth--;
    } while (attempt_again(&attempt, call->handle));
    provider_miss_after_pin(verbs->pd);
}

static bool prepare(struct call *call, struct entry *entry)
{
    entry->front[0] = NULL;
    return (uintptr_t)((const struct ibv_mr *)call->handle)->addr == load_relaxed(entry->start);
}

static uint8_t rights_of(unsigned access)
{
    uint8_t rights = RIGHT_SEND;

    if (access & IBV_ACCESS_LOCAL_WRITE)
        rights |= RIGHT_RECV;
    if (access & IBV_ACCESS_REMOTE_READ)
        rights |= RIGHT_REMOTE_READ;
    if (access & peer_writes)
        rights |= RIGHT_REMOTE_WRITE;
    return rights;
}

static struct ibv_mr *register_region(enum verbs_function function, struct ibv_pd *pd, void *address,
                                      size_t length, uint64_t iova, unsigned access, const void *caller)
{
    static const struct front_end front_end = {.perform = perform, .prepare = prepare};
    const struct range range = {(uintptr_t)address, (uintptr_t)address + length};
    const int saved_errno = errno;

    /* The reaper must never be the first to ask: the holder of the loader's lock may be waiting for it. */
    verbs_next(DEREG, CONTEXT_OF(pd));

    void *const next = verbs_next(function, CONTEXT_OF(pd));
    if (!next) {
        errno = ENOSYS;
        return NULL;
    }

    struct domain *domain = pd && !provider_depth && wanted() && from_program(caller) ? domain_of(pd) : NULL;
    struct verbs_call verbs = {
        .call.front_end = &front_end,
        .call.domain = domain,
        .call.request = {.range = range, .key = iova - range.start, .rights = rights_of(access)},
        .function = function,
        .next = next,
        .pd = pd,
        .iova = iova,
        .access = provider_only_reads ? access & ~(peer_writes | IBV_ACCESS_LOCAL_WRITE) : access,
    };
    const struct mr_attrs mr_attrs = {.access = access};
    errno = saved_errno;
    if (!domain)
        forward(&verbs, caller);
    else if (range.end <= range.start || (access & ~cacheable_access))
        call_serve(&verbs.call, NULL, BYPASS_ARGUMENTS);
    else
        call_serve(&verbs.call, &mr_attrs, CACHEABLE);
    return verbs.call.handle;
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return register_region(REG, pd, addr, length, (uintptr_t)addr, (unsigned)access, CALLER);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
    return register_region(REG_IOVA, pd, addr, length, iova, (unsigned)access, CALLER);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                       unsigned access)
{
    return register_region(REG_IOVA2, pd, addr, length, iova, access, CALLER);
}

/* Older headers lack it. */
typedef struct ibv_mr *reg_dmabuf_function(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int);
EXPORT reg_dmabuf_function ibv_reg_dmabuf_mr;

/* Nothing is cached here, but the call may be part of a miss in a guarded cache. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                                 int access)
{
    reg_dmabuf_function *const function = NEXT(REG_DMABUF, ibv_reg_dmabuf_mr, CONTEXT_OF(pd));

    if (!function) {
        errno = EOPNOTSUPP;
        return NULL;
    }

    struct ibv_mr *const mr = function(pd, offset, length, iova, fd, access);
    provider_miss_after_pin(pd);
    return mr;
}

static bool is_observing(void)
{
    return domains_used && path_from_options() == &observing_path;
}

/* Returns NULL for a region that is not the cache's. */
static struct entry *entry_of(const struct ibv_mr *mr)
{
    if (!domains_used || !mr || !cache_is_started() || is_observing())
        return NULL;
    return cache_find_held((uintptr_t)mr->addr, mr);
}

static int deregister_observed(struct ibv_mr *mr)
{
    const bool was_hit = observe_release(mr);
    const uint64_t began_ns = clock_ns();
    const int result = NEXT(DEREG, ibv_dereg_mr, CONTEXT_OF(mr))(mr);

    if (was_hit)
        observe_count_close(began_ns);
    return result;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
    struct entry *entry = entry_of(mr);

    if (entry)
        return cache_put_inline(entry);

    __typeof__(ibv_dereg_mr) *const next = NEXT(DEREG, ibv_dereg_mr, CONTEXT_OF(mr));
    if (!next)
        return ENOSYS;
    return is_observing() ? deregister_observed(mr) : next(mr);
}

EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
                        int access)
{
    __typeof__(ibv_rereg_mr) *const next = NEXT(REREG, ibv_rereg_mr, CONTEXT_OF(mr));
    struct entry *entry = entry_of(mr);

    if (entry) {
        entry->front[0] = mr;
        cache_invalidate_held(entry, CAUSE_CLOSED);
        cache_put(entry);
    }
    return next ? next(mr, flags, pd, addr, length, access) : IBV_REREG_MR_ERR_INPUT;
}

/*
 * Each domain counts as a fabric until a device is closed after it. A program that makes a domain for each
 * connection would otherwise start and stop our threads each time.
 */
static INHERITED _Atomic uint32_t closed_domains;

/* Before the real call, while the pointers still mean these objects. If that fails, caching starts anew. */
static void close_domains(const struct ibv_pd *pd, const struct ibv_context *context)
{
    const int saved_errno = errno;

    for (struct protection_domain *slot = domains; slot < domains + domains_used; slot++) {
        const struct ibv_pd *own = slot->pd;
        if (!own || own == BEING_SET || (own != pd && slot->context != context))
            continue;
        domain_drain(slot->domain);
        if (domain_close(slot->domain))
            free(slot->domain);
        slot->pd = NULL;
        closed_domains++;
    }
    errno = saved_errno;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
    __typeof__(ibv_dealloc_pd) *const next = NEXT(DEALLOC_PD, ibv_dealloc_pd, CONTEXT_OF(pd));

    close_domains(pd, NULL);
    return next ? next(pd) : ENOSYS;
}

/* It frees the object as ibv_dealloc_pd does, so the next domain may have its address. */
EXPORT void ibv_unimport_pd(struct ibv_pd *pd)
{
    __typeof__(ibv_unimport_pd) *const next = NEXT(UNIMPORT_PD, ibv_unimport_pd, CONTEXT_OF(pd));

    close_domains(pd, NULL);
    if (next)
        next(pd);
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
    __typeof__(ibv_close_device) *const next = NEXT(CLOSE_DEVICE, ibv_close_device, context);

    close_domains(NULL, context);
    for (uint32_t count = atomic_exchange(&closed_domains, 0); count > 0; count--)
        program_threads_remove_fabric();
    return next ? next(context) : -1;
}
