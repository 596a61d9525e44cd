/* The extents of attached System V segments, which shmdt is not told. */
#include "hooks/internal.h"

#include <sys/shm.h>

enum { ATTACHMENTS = 256 };

static struct {
    _Atomic uintptr_t start, end;
} attachments[ATTACHMENTS];

/* Where the size cannot be had, the segment may reach the top of the address space. */
struct range segment_range(int id, uintptr_t address)
{
    struct shmid_ds status = {0};

    if (SYS(shmctl, id, IPC_STAT, &status) != 0)
        return (struct range){address, UINTPTR_MAX};
    return maybe_huge_pages(address, status.shm_segsz);
}

/* A record may outlive its segment, which munmap can also detach; so every record at an address counts. */
void segment_attached(int id, uintptr_t address)
{
    const uintptr_t end = segment_range(id, address).end;

    for (uint32_t i = 0; i < ATTACHMENTS; i++) {
        uintptr_t expected = 0;
        if (attachments[i].start == address ||
            atomic_compare_exchange_strong(&attachments[i].start, &expected, address)) {
            attachments[i].end = larger(attachments[i].end, end);
            return;
        }
    }
}

struct range segment_detaching(uintptr_t address)
{
    uintptr_t end = 0;

    for (uint32_t i = 0; i < ATTACHMENTS; i++) {
        if (attachments[i].start == address) {
            end = larger(end, atomic_exchange(&attachments[i].end, 0));
            attachments[i].start = 0;
        }
    }
    return end ? maybe_huge_pages(address, end - address) : (struct range){address, UINTPTR_MAX};
}
