/* Transfers through the pin provider. */
#include "tests/programs/stale/stale.h"

static struct fid_domain *domain;

static void open_domain(void)
{
    domain = open_link("pin").domain;
}

static void *hold(char *buffer, bool send_only)
{
    return try_register(domain, buffer, SIZE, send_only ? FI_SEND : FI_SEND | FI_RECV);
}

static bool carries(void *region, const char *buffer)
{
    return pin_matches(region, buffer, SIZE);
}

static long pinned_kib(void)
{
    return (long)(pin->counters->pinned_bytes / KIB);
}

static void load_providers(void)
{
    struct fi_info *info;

    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for("pin"), &info));
}

DRIVER("pin", open_domain, hold, carries, close_region, pinned_kib, load_providers)
