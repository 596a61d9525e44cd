/* Regions that outlive the free of their block. */
#include "tests/programs/standing_in/standing_in.h"

#include <fimrc.h>
#include <stdlib.h>
#include <string.h>

static bool is_among(uintptr_t address, const uintptr_t *addresses, int count)
{
    while (count--)
        if (addresses[count] == address)
            return true;
    return false;
}

/* The allocator's choices vary, so only a block at an earlier one's address counts. One round uses tcp too.
 */
CASE(allocates_each_message)
{
    struct fid_domain *tcp = open_link("tcp").domain;
    uintptr_t addresses[2 * TURNS];

    start("no-local");
    for (size_t size = MESSAGE; size <= MIB; size *= 8) {
        int repeats = 0;

        for (int turn = 0; turn < 2 * TURNS; turn++) {
            char *block = memset(malloc(size), turn, size);
            const long before = real_registrations();

            register_and_close(pair.link.domain, block, size, EVERY_RIGHT);
            if (size == 8 * MESSAGE)
                register_and_close(tcp, block, size, LOCAL_RIGHTS);
            write_from(block);
            EXPECT(all_bytes_are(window, MESSAGE, turn));
            addresses[turn] = (uintptr_t)block;
            if (is_among(addresses[turn], addresses, turn)) {
                repeats++;
                EXPECT_THAT(real_registrations(), ==, before);
            }
            free(block);
        }
        EXPECT_THAT(repeats, >, 0);
    }
}

CASE(invalidates_its_buffer)
{
    char *buffer = map_filled(MESSAGE, 1);

    start("no-local");
    for (int turn = 0; turn < TURNS; turn++) {
        write_from(buffer);
        EXPECT_OK(fimrc_invalidate(buffer, MESSAGE));
    }
    EXPECT_THAT(real_registrations() - registrations_before, >=, TURNS);
}
