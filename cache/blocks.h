/*
 * What the allocator's hooks ask about a malloc block that may have entries on it. These functions take the
 * table's lock, so the other hooks, which may run in a signal handler, must not call them.
 */
#ifndef CACHE_BLOCKS_H
#define CACHE_BLOCKS_H

#include "cache/tables.h"

struct survey {
    bool inside;        /* A valid entry lies mostly within the block. */
    bool held;          /* An entry on it is held or pending. */
    bool used;          /* One has had a hit since the last survey. */
    bool exposed;       /* One has rights that must not reach the block's next contents. */
    bool layer_key;     /* One has such rights, but only a layer such as rxm has ever had its key. */
    bool under_cover;   /* One has remote rights and may serve any part of its range. */
    bool revoking;      /* An invalid one has a remotely writable key that the program believes closed. */
    bool ends_at_free;  /* A free that leaves the pages in place would invalidate one. */
    size_t widest;      /* The most bytes of the block that one valid entry has. */
    uint64_t newest_ns; /* When the last valid one was registered. */
};

/* A range on which a thread has found only dormant entries, or none. That holds until the next insertion. */
struct quiet_range {
    struct range range;
    uint64_t insertions;
};

extern HIDDEN __thread struct quiet_range last_quiet_range;

bool cache_find_quiet_range(struct range block);

/* True only if every entry on the block is dormant, so that it needs no care. This one takes no lock. */
ALWAYS_INLINE bool cache_is_quiet(struct range block)
{
    if (likely(last_quiet_range.insertions == load_relaxed(tree_insertions) &&
               range_covers(last_quiet_range.range, block)))
        return true;
    return cache_find_quiet_range(block);
}

/*
 * True only if freeing a block in the heap would change no entry. An entry can outlast its own block, and
 * then lies under many small ones. This one waits for no lock.
 */
bool cache_ignores_free(struct range block);
/* Whether a free or a realloc has to attend to the entries on the block. This one waits for no lock either.
 */
bool cache_minds_release(struct range block);
struct survey cache_survey(struct range block);
/*
 * Invalidates the idle entries on the block that have had no hit since cache_survey() saw them. Returns
 * whether any has had one.
 */
bool cache_drop_unreferenced(struct range block);
/* Call cache_invalidate() first. The block goes to free_block() once the invalid entries on it are closed. */
void cache_quarantine(struct range block);

#endif
