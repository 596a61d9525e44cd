#include "hooks/malloc/origins.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/integer.h"

#include <pthread.h>

enum { MAX_ORIGINS = 64 };

static INHERITED _Atomic uint64_t registering[MAX_ORIGINS];
static INHERITED _Atomic uint32_t next_victim;

uint64_t origin_of(const void *caller)
{
    /* A thread's descriptor lies at the top of its stack, so the threads of a pool agree on the depth. */
    const uintptr_t depth = (uintptr_t)pthread_self() - (uintptr_t)__builtin_frame_address(0);

    return hash_u64((uintptr_t)caller) + depth;
}

void origin_note_registering(uint64_t origin)
{
    if (!origin_is_registering(origin))
        store_relaxed(registering[next_victim++ % MAX_ORIGINS], origin);
}

bool origin_is_registering(uint64_t origin)
{
    for (uint32_t i = 0; i < MAX_ORIGINS; i++)
        if (load_relaxed(registering[i]) == origin)
            return true;
    return false;
}
