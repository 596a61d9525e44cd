/*
 * Sends between two endpoints of libfabric's EFA provider, on the stand-in device. STALE_HINTS changes the
 * hints.
 */
#include "tests/fakes/efa/efa.h"
#include "tests/programs/stale/stale.h"
#include "tests/programs/support/endpoints.h"

#include <stdlib.h>

/* The provider hands a message of one packet to the device as it is, with the region's own key. */
#define PACKET (4 * KIB)

static struct connection pair;
static const struct efa_counters *counters;
static struct fid_mr *inbox_region;
static _Alignas(4096) char inbox[SIZE];

static void *hold(char *buffer, bool send_only)
{
    return try_register(pair.link.domain, buffer, SIZE, send_only ? FI_SEND : FI_SEND | FI_RECV);
}

static void send_to_inbox(struct fid_mr *region, const char *buffer, size_t offset)
{
    struct fi_context2 contexts[2];

    POST(&pair, fi_recv(pair.target, inbox + offset, PACKET, fi_mr_desc(inbox_region), 0, &contexts[0]));
    POST(&pair, fi_send(pair.initiator, buffer + offset, PACKET, fi_mr_desc(region), 0, &contexts[1]));
    EXPECT(await_completion(&pair));
    EXPECT(await_completion(&pair));
}

static bool carries(void *region, const char *buffer)
{
    memset(inbox, '?', SIZE);
    for (size_t offset = 0; offset < SIZE; offset += PACKET)
        send_to_inbox(region, buffer, offset);
    return !memcmp(inbox, buffer, SIZE);
}

static void open_pair(void)
{
    const char *words = getenv("STALE_HINTS");

    counters = efa_counters();
    EXPECT_MSG(counters, "the stand-in EFA device is not preloaded");
    pair = open_endpoints(hints_with("efa", words ? words : "plain"));
    inbox_region = must_register(pair.link.domain, inbox, SIZE, FI_SEND | FI_RECV);
    carries(inbox_region, inbox); /* The provider pins its pools at the first messages. */
}

/* With FI_ATOMIC, fimrc promises to unpin only within the program's next close, so this makes one. */
static long pinned_kib(void)
{
    if (pair.link.info->caps & FI_ATOMIC)
        register_and_close(pair.link.domain, inbox, SIZE, FI_REMOTE_READ); /* This is never cached there. */
    return counters->pinned_bytes / (long)KIB;
}

DRIVER("efa", open_pair, hold, carries, close_region, pinned_kib)
