/* Caches two buffers for a program that unloads libfabric, or releases them from a late destructor. */
#include "tests/programs/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

bool releases_at_exit;

static struct link opened;
static char *mapping, *allocation;
static size_t length;

void cache_buffers(const char *provider, char *buffer, char *block, size_t size, bool close_domain)
{
    opened = open_link(provider);
    mapping = buffer;
    allocation = block;
    length = size;
    for (int turn = 0; turn < 2; turn++) {
        register_and_close(opened.domain, buffer, size, LOCAL_RIGHTS);
        register_and_close(opened.domain, block, size, REMOTE_RIGHTS);
    }
    if (close_domain)
        close_link(&opened);
}

/* Runs after fimrc's own destructor, and before libfabric's. */
__attribute__((destructor)) static void release_late(void)
{
    if (!releases_at_exit)
        return;
    EXPECT_OK(madvise(mapping, length, MADV_DONTNEED));
    EXPECT(transfer_carries(opened.domain, mapping, length, LOCAL_RIGHTS, 'L'));
    EXPECT_OK(munmap(mapping, length));
    free(allocation);
    close_link(&opened);
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
    puts("released");
}
