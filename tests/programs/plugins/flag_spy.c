/*
 * A preload that goes after fimrc and sees registrations as the provider gets them. At exit it prints how
 * many there were, and how many had libfabric's private no-cache flag. It serves one provider a process.
 */
#include <dlfcn.h>
#include <rdma/fi_domain.h>
#include <stdio.h>

#define NO_CACHE (UINT64_C(1) << 60)

static struct fi_ops_fabric fabric_ops, *providers_fabric_ops;
static struct fi_ops_mr mr_ops, *providers_mr_ops;
static _Atomic long registrations, flagged;

static uint64_t noted(uint64_t flags)
{
    registrations++;
    if (flags & NO_CACHE)
        flagged++;
    return flags;
}

static int spy_reg(struct fid *domain, const void *start, size_t length, uint64_t access, uint64_t offset,
                   uint64_t key, uint64_t flags, struct fid_mr **region, void *context)
{
    return providers_mr_ops->reg(domain, start, length, access, offset, key, noted(flags), region, context);
}

static int spy_regv(struct fid *domain, const struct iovec *ranges, size_t count, uint64_t access,
                    uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **region, void *context)
{
    return providers_mr_ops->regv(domain, ranges, count, access, offset, key, noted(flags), region, context);
}

static int spy_regattr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
                       struct fid_mr **region)
{
    return providers_mr_ops->regattr(domain, attr, noted(flags), region);
}

static int spy_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                      void *context)
{
    const int result = providers_fabric_ops->domain(fabric, info, domain, context);

    if (result == 0) {
        providers_mr_ops = (*domain)->mr;
        mr_ops = (struct fi_ops_mr){sizeof mr_ops, spy_reg, spy_regv, spy_regattr};
        (*domain)->mr = &mr_ops;
    }
    return result;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    static int depth; /* A provider's inner fabrics are left alone. */
    __typeof__(fi_fabric) *next = dlsym(RTLD_NEXT, "fi_fabric");

    depth++;
    const int result = next(attr, fabric, context);
    depth--;
    if (result == 0 && depth == 0) {
        providers_fabric_ops = (*fabric)->ops;
        fabric_ops = *providers_fabric_ops;
        fabric_ops.domain = spy_domain;
        (*fabric)->ops = &fabric_ops;
    }
    return result;
}

__attribute__((destructor)) static void print_counts(void)
{
    fprintf(stderr, "%ld registrations, %ld with the no-cache flag\n", registrations, flagged);
}
