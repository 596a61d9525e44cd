/*
 * A buffer pool that tells fimrc what it does, and runs just as well without it.
 *
 *     cc pool.c $(pkg-config --cflags --libs fimrc libfabric) -o pool
 *     fimrc run -- ./pool
 */
#include <fimrc.h>

#include <inttypes.h>
#include <rdma/fi_domain.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SLOT = 1 << 16, SLOTS = 4 };

static void check(int result, const char *call)
{
    if (result != 0) {
        fprintf(stderr, "%s: %s\n", call, fi_strerror(-result));
        exit(EXIT_FAILURE);
    }
}

/* Shared memory is the one provider that needs neither a device nor a network. */
static struct fid_domain *open_domain(void)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;

    check(hints ? 0 : -ENOMEM, "fi_allocinfo");
    hints->fabric_attr->prov_name = strdup("shm");
    check(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info), "fi_getinfo");
    check(fi_fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
    check(fi_domain(fabric, info, &domain, NULL), "fi_domain");
    fi_freeinfo(hints);
    fi_freeinfo(info);
    return domain;
}

static void lend(struct fid_domain *domain, char *slot)
{
    struct fid_mr *region;

    check(fi_mr_reg(domain, slot, SLOT, FI_REMOTE_READ, 0, (uintptr_t)slot, 0, &region, NULL), "fi_mr_reg");
    /* A transfer would go here. */
    check(fi_close(&region->fid), "fi_close");
}

int main(void)
{
    char(*pool)[SLOT] = calloc(SLOTS, SLOT);
    struct fid_domain *domain = open_domain();
    uint64_t hits;

    check(pool ? 0 : -ENOMEM, "calloc");
    fimrc_pin(pool, SLOTS * SLOT); /* no idle timeout and no eviction */
    for (int i = 0; i < 100; i++)
        lend(domain, pool[i % SLOTS]);
    fimrc_invalidate(pool[0], SLOT); /* the slot changes owner, so its key should go */

    if (fimrc_counter("hits", &hits) == 0)
        printf("%" PRIu64 " hits\n", hits);
    else
        puts("fimrc is not loaded");
    fimrc_dump(STDERR_FILENO);

    fimrc_unpin(pool, SLOTS * SLOT);
    free(pool);
    return EXIT_SUCCESS;
}
