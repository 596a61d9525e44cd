#include "hooks/mmap/segments.h"

#include "base/fork.h"
#include "hooks/mmap/pages.h"

#include <sys/shm.h>

enum { MAX_ATTACHMENTS = 256 };

/*
 * munmap can also detach a segment, and then its record stays. So several records may have the same start,
 * and the furthest end among them counts.
 */
struct attachment {
    _Atomic uintptr_t start; /* It is 0 in a free record. */
    _Atomic uintptr_t end;
};

static INHERITED struct attachment attachments[MAX_ATTACHMENTS];

struct range segment_range(int id, uintptr_t address)
{
    struct shmid_ds status = {0};

    if (SYS(shmctl, id, IPC_STAT, &status) != 0)
        return (struct range){address, UINTPTR_MAX};
    return round_to_any_pages(address, status.shm_segsz);
}

static bool claim(struct attachment *attachment, uintptr_t address)
{
    uintptr_t expected = 0;

    return attachment->start == address ||
           atomic_compare_exchange_strong(&attachment->start, &expected, address);
}

void segment_attached(int id, uintptr_t address)
{
    const uintptr_t end = segment_range(id, address).end;

    for (uint32_t i = 0; i < MAX_ATTACHMENTS; i++) {
        if (claim(&attachments[i], address)) {
            attachments[i].end = max_u64(attachments[i].end, end);
            return;
        }
    }
}

struct range segment_detaching(uintptr_t address)
{
    uintptr_t end = 0;

    for (uint32_t i = 0; i < MAX_ATTACHMENTS; i++) {
        if (attachments[i].start == address) {
            end = max_u64(end, atomic_exchange(&attachments[i].end, 0));
            attachments[i].start = 0;
        }
    }
    if (!end)
        return (struct range){address, UINTPTR_MAX};
    return round_to_any_pages(address, end - address);
}
