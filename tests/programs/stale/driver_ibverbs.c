/* Writes between two queue pairs with libibverbs alone, for FIMRC_VERBS. */
#include "tests/programs/stale/stale.h"
#include "tests/programs/support/ibverbs.h"

#include <string.h>

static struct loopback loopback;
static struct ibv_mr *inbox_region;
static _Alignas(4096) char inbox[SIZE];

static void open_device(void)
{
    loopback = open_loopback(open_protection_domain());
    inbox_region = ibv_reg_mr(loopback.pd, inbox, SIZE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    EXPECT(inbox_region);
}

static void *hold(char *buffer, bool send_only)
{
    return ibv_reg_mr(loopback.pd, buffer, SIZE, send_only ? 0 : IBV_ACCESS_LOCAL_WRITE);
}

static bool carries(void *region, const char *buffer)
{
    memset(inbox, '?', SIZE);
    EXPECT(rdma_write(&loopback, region, (uintptr_t)inbox, inbox_region->rkey));
    return !memcmp(inbox, buffer, SIZE);
}

static void let_go(void *region)
{
    EXPECT_OK(ibv_dereg_mr(region));
}

static long pinned_kib(void)
{
    return process_status("VmPin");
}

DRIVER("ibverbs", open_device, hold, carries, let_go, pinned_kib)
