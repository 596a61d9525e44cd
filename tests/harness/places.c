/* The places where tests run, and the environment that makes each what it is. */
#include "tests/harness/runner.h"

#include <stdlib.h>
#include <unistd.h>

/* scripts/install-libfabric2 installs these releases. efa-direct came with 2.1. */
const struct site sites[] = {
    {HOST, ""},
    {HOST_2, "@libfabric2"},
    {RDMA, "@rdma"},
    {RDMA_2, "@rdma-libfabric2"},
    {EFA, "@efa"},
    {EFA_2, "@efa-libfabric2"},
    {DIRECT_2, "@efa-direct-libfabric2"},
    {HOST_BETWEEN, "@libfabric-1.22", "1.22"},
    {HOST_BETWEEN, "@libfabric-2.0", "2.0"},
    {HOST_BETWEEN, "@libfabric-2.1", "2.1"},
    {HOST_BETWEEN, "@libfabric-2.2", "2.2"},
    {HOST_BETWEEN, "@libfabric-2.4", "2.4"},
    {EFA_BETWEEN, "@efa-1.22", "1.22"},
    {EFA_BETWEEN, "@efa-2.0", "2.0"},
    {EFA_BETWEEN, "@efa-2.1", "2.1"},
    {EFA_BETWEEN, "@efa-2.2", "2.2"},
    {EFA_BETWEEN, "@efa-2.4", "2.4"},
    {DIRECT_BETWEEN, "@efa-direct-2.1", "2.1"},
    {DIRECT_BETWEEN, "@efa-direct-2.2", "2.2"},
    {DIRECT_BETWEEN, "@efa-direct-2.4", "2.4"},
    {0},
};

enum place place;

/* Whether the site is one of those among which the sample chooses. */
static bool is_candidate(const struct test *test, const struct site *site)
{
    if (!(test->places & site->place))
        return false;
    if (site->place & ANY_RDMA)
        return true;
    return site->release || (site->place & ON_EFA && test->places & (EFA_BETWEEN | DIRECT_BETWEEN));
}

bool is_in_sample(const struct test *test, size_t row, const struct site *site)
{
    size_t choice = row, count = 0, position = 0;

    if (!is_candidate(test, site))
        return true;
    for (const char *letter = test->check.name; *letter; letter++)
        choice += (unsigned char)*letter;
    for (const struct site *other = sites; other->place; other++) {
        if (other == site)
            position = count;
        if (is_candidate(test, other) && !(other->place & ANY_RDMA) == !(site->place & ANY_RDMA))
            count++;
    }
    return choice % count == position;
}

const char *enter_site(const struct site *site)
{
    place = site->place;
    if (place & (HOST_2 | RDMA_2 | EFA_2 | DIRECT_2)) {
        if (!getenv("LIBFABRIC2"))
            return "no libfabric 2.x: put micromamba on PATH or set LIBFABRIC2";
        setenv("LD_LIBRARY_PATH", text_of("%s/lib", getenv("LIBFABRIC2")), 1);
    }
    if (site->release) {
        const char *libraries = text_of("%s/libfabric-%s/lib", getenv("TEST_CACHE"), site->release);
        if (access(text_of("%s/libfabric.so.1", libraries), R_OK))
            return text_of("no libfabric %s: put micromamba on PATH for `make test`", site->release);
        setenv("LD_LIBRARY_PATH", libraries, 1);
    }
    if (place & ON_EFA) {
        if (memlock_is_tight())
            return "EFA's pools need more than the memlock limit";
        setenv("EFA_DEVICE", text_of("%s/tests/efa/libefa-standin.so", getenv("BUILD")), 1);
        setenv("EFA_FABRIC", place & EVERY_DIRECT ? "efa-direct" : "efa", 1);
        setenv("EFA_STANDIN_NETWORK", text_of("%d", getpid()), 1);
        /* Peers on one host would otherwise go around the device. */
        setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
    }
    return NULL;
}

int libfabric_release(void)
{
    char *text = passes(run_plain("libfabric_version")).out;
    const long major = strtol(text, &text, 10);

    return (int)RELEASE(major, strtol(text + 1, NULL, 10));
}
