/*
 * Keeps memory that the program has freed available to it. Such memory is out of its reach while an invalid
 * entry still pins it, while it is in quarantine and while it is parked. Only the reaper can end all three,
 * so once more than a little is at stake, a hook waits for the reaper. It does not wait when a provider has
 * called it, since the provider may hold a lock that a close needs. tcmalloc counts as one.
 *
 * This module owns two counts of bytes and the addresses of the providers' code, and takes no lock. It may
 * run in any hook and in a signal handler, and it leaves errno alone.
 */
#ifndef HOOKS_MMAP_RECLAIM_H
#define HOOKS_MMAP_RECLAIM_H

#include "base/range.h"

/* So many freed bytes may be out of the program's reach for each of those reasons, with no wait. */
enum { SPARE_BYTES = 4 << 20 };

void reclaim_add_provider(struct range code);
bool reclaim_is_providers_code(const void *address);

/* The running hook's return address. A provider's stays here in the hooks that are nested in it. */
extern HIDDEN __thread const void *hook_caller;

/* These go around a hook's slow path. Give the first the hook's return address, and the second its result. */
ALWAYS_INLINE const void *reclaim_enter_hook(const void *caller)
{
    const void *outer = hook_caller;

    if (likely(!outer) || !reclaim_is_providers_code(outer))
        hook_caller = caller;
    return outer;
}

ALWAYS_INLINE void reclaim_leave_hook(const void *outer)
{
    hook_caller = outer;
}

/* Has the reaper run a round, and returns whether it has waited for the end of that. */
bool reclaim_await_round(void);

/* The program has released so many bytes, which are pinned or in quarantine until the reaper has run. */
void reclaim_note_release(size_t bytes);
/* The program is about to take so many new bytes, which no parked block can provide. */
void reclaim_note_demand(size_t bytes);
/*
 * For an allocation or a mapping that has failed. Has the reaper give back everything, and returns whether
 * it did, in which case the call is worth repeating. This waits whoever has called.
 */
bool reclaim_all(void);
/* The same, except during a fork and after a wait in vain. */
bool reclaim_all_if_convenient(void);

/* For parking, whenever its total changes. */
void reclaim_set_parked(uint64_t bytes);
/* For the reaper, at the start of each round. Returns whether it must release every parked block. */
bool reclaim_begin_round(void);

#endif
