#include "hooks/malloc/tracking.h"

#include "base/fork.h"
#include "hooks/watch/config.h"
#include "hooks/watch/next.h"

/* This is glibc's default for M_MMAP_THRESHOLD. */
enum { SMALLEST_MAPPED_CHUNK = 128 << 10 };

INHERITED _Atomic enum tracking tracking;
INHERITED _Atomic uint64_t slow_size_bits;
INHERITED _Atomic size_t slow_path_size = SIZE_MAX;

void tracking_update(void)
{
    if (hooks_armed && next_allocator.usable_size) {
        tracking = next_allocator.is_glibc ? TRACK_GLIBC_BLOCKS : TRACK_OTHER_BLOCKS;
        slow_path_size = least_recorded_size();
    } else if (next_allocator.is_glibc) {
        tracking = TRACK_MAPPED_CHUNKS;
        slow_path_size = SMALLEST_MAPPED_CHUNK;
    }
}
