/* Sends between two endpoints of libfabric's verbs provider, in the emulated machine. */
#include "tests/programs/stale/stale.h"
#include "tests/programs/support/connection.h"

#include <string.h>

static struct connection pair;
static struct fid_mr *inbox_region;
static _Alignas(4096) char inbox[SIZE];

static void open_pair(void)
{
    pair = open_connection();
    inbox_region = must_register(pair.link.domain, inbox, SIZE, FI_RECV);
}

static void *hold(char *buffer, bool send_only)
{
    return try_register(pair.link.domain, buffer, SIZE, send_only ? FI_SEND : FI_SEND | FI_RECV);
}

static bool carries(void *region, const char *buffer)
{
    memset(inbox, '?', SIZE);
    EXPECT_OK(fi_recv(pair.target, inbox, SIZE, fi_mr_desc(inbox_region), 0, NULL));
    EXPECT_OK(fi_send(pair.initiator, buffer, SIZE, fi_mr_desc(region), 0, NULL));
    EXPECT(await_completion(&pair));
    EXPECT(await_completion(&pair));
    return !memcmp(inbox, buffer, SIZE);
}

static long pinned_kib(void)
{
    return process_status("VmPin");
}

DRIVER("verbs", open_pair, hold, carries, close_region, pinned_kib)
