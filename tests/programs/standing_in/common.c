/* The connection and the count of real registrations. */
#include "tests/programs/standing_in/standing_in.h"

#include <dlfcn.h>
#include <rdma/fi_rma.h>
#include <stdio.h>

struct connection pair;
char *window;
struct fid_mr *window_region;
long registrations_before;

long real_registrations(void)
{
    long (*count)(void) = dlsym(RTLD_DEFAULT, "verbs_registrations");

    EXPECT(count);
    return count();
}

void write_from(const char *source)
{
    struct fi_context2 context;

    POST(&pair, fi_write(pair.initiator, source, MESSAGE, NULL, 0, (uintptr_t)window,
                         fi_mr_key(window_region), &context));
    EXPECT(await_completion(&pair));
}

void start(const char *words)
{
    pair = open_endpoints(hints_with("verbs;ofi_rxm", words));
    window = map_filled(2 * MESSAGE, 0);
    window_region = must_register(pair.link.domain, window, 2 * MESSAGE, EVERY_RIGHT);
    write_from(window + MESSAGE);
    registrations_before = real_registrations();
}

void finish(void)
{
    printf("%ld\n", real_registrations() - registrations_before);
}

void alternate(struct fid_domain *domain, size_t size, uint64_t access)
{
    char *buffers[] = {map_filled(size, 1), map_filled(size, 1)};

    for (int turn = 0; turn < TURNS; turn++)
        register_and_close(domain, buffers[turn % 2], size, access);
}
