/* Marks on a block's pages, which must not reach its next owner. */
#include "tests/programs/footprint/shared.h"

#include <sys/uio.h>

/* usage: marks_a_block wf|dd|ex|lo. The unmapping in free would have taken the mark away. */
CASE(marks_a_block)
{
    const size_t size = MIB;

    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();
    for (int turn = 0; turn < 2 * PARKING_TURNS; turn++) {
        char *block = aligned_alloc(PAGE, size);

        EXPECT_MSG(!has_flag(block, argument(0, "")), "a new block is marked in turn %d", turn);
        if (argument_is(0, "wf"))
            EXPECT_OK(madvise(block, size, MADV_WIPEONFORK));
        else if (argument_is(0, "dd"))
            EXPECT_OK(madvise(block, size, MADV_DONTDUMP));
        else if (argument_is(0, "ex"))
            EXPECT_OK(mprotect(block, size, READ_WRITE | PROT_EXEC));
        else
            EXPECT_OK(mlock(block, size));
        EXPECT(has_flag(block, argument(0, "")));
        register_and_close(domain, block, size, LOCAL_RIGHTS);
        free(block);
    }
}

static bool forbid(char *page)
{
    enum { GUARD_INSTALL = 102, PROCESS_MADVISE = 440, PIDFD_OPEN = 434 };

    if (argument_is(0, "key")) {
        const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);

        /* On a processor with no keys this is -1, with which the call still sets a protection. */
        return pkey_mprotect(page, PAGE, key > 0 ? READ_WRITE : PROT_NONE, key) == 0;
    }
    if (argument_is(0, "guard"))
        return madvise(page, PAGE, GUARD_INSTALL) == 0;
    return syscall(PROCESS_MADVISE, syscall(PIDFD_OPEN, getpid(), 0), &(struct iovec){page, PAGE}, 1,
                   GUARD_INSTALL, 0) > 0;
}

/* usage: forbids_its_last_page guard|process_madvise|key */
CASE(forbids_its_last_page)
{
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();
    for (int turn = 0; turn < 2 * PARKING_TURNS; turn++) {
        char *block = memset(aligned_alloc(PAGE, MIB), 1, MIB);

        if (!forbid(block + MIB - PAGE))
            skip_program("this host cannot forbid a page in that way");
        register_and_close(domain, block, MIB - PAGE, LOCAL_RIGHTS);
        free(block);
    }
}
