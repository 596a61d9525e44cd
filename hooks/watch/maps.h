/*
 * Asks the kernel about mappings: by PROCMAP_QUERY on Linux 6.11 and later, and otherwise by reading the
 * whole list in /proc.
 *
 * `buffer_lock` guards the buffers for the kernel's answers. Its holder takes no other lock. These functions
 * may run in any hook and in a signal handler, unless one says otherwise.
 */
#ifndef HOOKS_WATCH_MAPS_H
#define HOOKS_WATCH_MAPS_H

#include "base/range.h"
#include "hooks/watch/status.h"

enum mapping_kind {
    KIND_NONE,
    KIND_PRIVATE,   /* Private anonymous memory. */
    KIND_SHARED,    /* Shared memory or a file, which another process could change. */
    KIND_DEVICE,    /* A device's memory, or anything else that is not recognised. */
    KIND_STACK,     /* A thread's stack. The kernel names only the main thread's. */
    KIND_READ_ONLY, /* It is not both readable and writable. */
    KIND_RESERVED,  /* It is anonymous and inaccessible, as a guard or an arena's room to grow is. */
};

struct mapping {
    struct range range;
    enum mapping_kind kind;
    bool watched; /* It has been added to the watcher. maps_query() leaves this false. */
};

/* Finds the first mapping that ends above `address`. Returns false if there is none, or no way to ask. */
bool maps_query(uintptr_t address, struct mapping *mapping);
/* Whether at least `count` private mappings begin exactly where another one ends. Program context. */
bool maps_have_adjacent(uint32_t count);
/* Whether any mapping that was asked about may have had huge pages. */
bool maps_huge_pages_seen(void);
struct layer_status maps_status(void);

#endif
