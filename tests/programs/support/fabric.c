/* Domains, registrations and transfers through the pin. */
#include "tests/programs/support/support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

const struct pin_ops *pin;

static bool is_on_the_network(const struct fi_info *info)
{
    const char *name = info->fabric_attr->prov_name;

    return (!strncmp(name, "tcp", 3) || !strcmp(name, "sockets")) &&
           strcmp(info->domain_attr->name, "lo") != 0;
}

static struct fi_info *find_provider(const struct fi_info *hints)
{
    const char *name = hints->fabric_attr->prov_name;
    struct fi_info *list = NULL, *match;
    int error = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &list);

    for (match = error ? NULL : list; match; match = match->next)
        if (!strcmp(match->fabric_attr->prov_name, name) && !is_on_the_network(match))
            break;
    if (!match && !strcmp(name, "pin"))
        FAIL("libfabric did not load the pin provider: is FI_PROVIDER_PATH set?");
    if (!match && !strcmp(name, "efa"))
        FAIL("libfabric has no such EFA domain: is the stand-in device preloaded?");
    if (!match)
        skip_program("libfabric offers no %s provider here", name);
    match = fi_dupinfo(match);
    EXPECT(match);
    fi_freeinfo(list);
    return match;
}

void need_io_uring(void)
{
    uint64_t parameters[16] = {0};
    long ring = syscall(SYS_io_uring_setup, 1, parameters);

    if (ring < 0 && (errno == ENOSYS || errno == EPERM || errno == EACCES))
        skip_program("io_uring is blocked here (%s), so no stand-in can pin", strerror(errno));
    if (ring >= 0)
        close((int)ring);
}

struct link open_link_with(struct fi_info *hints)
{
    struct link link = {.info = find_provider(hints)};

    fi_freeinfo(hints);
    if (strcmp(link.info->fabric_attr->prov_name, "efa") == 0)
        need_io_uring();
    EXPECT_OK(fi_fabric(link.info->fabric_attr, &link.fabric, NULL));
    EXPECT_OK(fi_domain(link.fabric, link.info, &link.domain, NULL));
    if (!pin && !strcmp(link.info->fabric_attr->name, "pin")) {
        EXPECT_OK(fi_open_ops(&link.domain->fid, PIN_OPS, 0, (void **)&pin, NULL));
        if (pin->pins)
            need_io_uring();
    }
    return link;
}

struct link open_link(const char *provider)
{
    return open_link_with(hints_for(provider));
}

void close_link(struct link *link)
{
    EXPECT_OK(fi_close(&link->domain->fid));
    EXPECT_OK(fi_close(&link->fabric->fid));
    fi_freeinfo(link->info);
}

struct fid_mr *must_register(struct fid_domain *domain, const void *start, size_t length, uint64_t access)
{
    struct fid_mr *region;

    EXPECT_OK(fi_mr_reg(domain, start, length, access, 0, (uintptr_t)start, 0, &region, NULL));
    return region;
}

void must_close(struct fid_mr *region)
{
    EXPECT_OK(fi_close(&region->fid));
}

void register_and_close(struct fid_domain *domain, const void *start, size_t length, uint64_t access)
{
    must_close(must_register(domain, start, length, access));
}

struct pin_region_info real_region(struct fid_mr *region)
{
    struct pin_region_info info;

    EXPECT_OK(pin->describe(fi_mr_desc(region), &info));
    return info;
}

bool pin_matches(struct fid_mr *region, const void *start, size_t length)
{
    char copy[8192];

    for (size_t done = 0; done < length; done += sizeof copy) {
        size_t chunk = length - done < sizeof copy ? length - done : sizeof copy;

        EXPECT_OK(pin->read(fi_mr_desc(region), (const char *)start + done, copy, chunk));
        if (memcmp(copy, (const char *)start + done, chunk) != 0)
            return false;
    }
    return true;
}

bool transfer_carries(struct fid_domain *domain, void *start, size_t length, uint64_t access, int byte)
{
    struct fid_mr *region = must_register(domain, memset(start, byte, length), length, access);
    bool fresh = pin_matches(region, start, length);

    must_close(region);
    return fresh;
}

bool wait_for_unpin(const void *start, size_t length)
{
    for (uint64_t deadline = now_ms() + PATIENCE_MS; pin->overlapping(start, length); sleep_ms(1))
        if (now_ms() > deadline)
            return !pin->overlapping(start, length);
    return true;
}
