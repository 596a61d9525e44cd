/*
 * Asks the kernel about mappings: by PROCMAP_QUERY on Linux 6.11 and later, and otherwise by reading the
 * whole list in /proc.
 *
 * `buffer_lock` guards the shared buffer. Its holder takes no other lock. These functions
 * may run in any hook and in a signal handler, unless one says otherwise.
 */
#ifndef HOOKS_WATCH_MAPS_H
#define HOOKS_WATCH_MAPS_H

#include "base/range.h"
#include "hooks/watch/status.h"

enum mapping_kind {
    KIND_NONE,
    KIND_PRIVATE,      /* Private anonymous memory, or a private mapping of a deleted file of huge pages. */
    KIND_PRIVATE_FILE, /* Any other private mapping of a file. Only the loader can say more. */
    KIND_SHARED,       /* Shared memory or a file, which another process could change. */
    KIND_DEVICE,       /* A device's memory, or anything else that is not recognised. */
    KIND_STACK,        /* A stack whose end we will see. The kernel names only the main thread's. */
    KIND_READ_ONLY,    /* It is not both readable and writable, and is not anonymous. */
    KIND_PROTECTED,    /* It is anonymous, and has some rights but not both of those. */
    KIND_RESERVED,     /* It is anonymous and inaccessible, as a guard or an arena's room to grow is. */

    /* The kernel's answers have none of these. */
    KIND_UNRECORDED_STACK, /* The stack of a thread whose end we will not see. */
    KIND_STATIC_DATA,      /* The initialised variables of the program, or of a library that came with it. */
    KIND_PLUGIN_DATA,      /* Those of a library that was loaded later, and may be unloaded. */
};

struct mapping {
    struct range range;
    enum mapping_kind kind;
    bool watched; /* It has been added to the watcher. maps_query() leaves this false. */
};

/* Room for the kernel's answers. It would not fit on a small stack. */
struct maps_buffer {
    char text[4096];
    char line[256];
};

typedef void mapping_visitor(const struct mapping *mapping, void *context);

/* Finds the first mapping that ends above `address`. Returns false if there is none, or no way to ask. */
bool maps_query(uintptr_t address, struct mapping *mapping);
/* Between these two, this thread's queries share one descriptor, whose opening is most of the cost. */
void maps_begin_series(void);
void maps_end_series(void);
/*
 * Calls `visit` for each mapping in turn, in one reading of the list. It runs under `buffer_lock`. Returns
 * false if there is no way to ask.
 */
bool maps_visit(mapping_visitor *visit, void *context);
/* The same with a buffer that the caller guards, and so with no lock. */
bool maps_visit_with(struct maps_buffer *buffer, mapping_visitor *visit, void *context);
/* Whether maps_query() has turned out to need the whole list. */
bool maps_are_listed(void);
/* Whether any mapping that was asked about may have had huge pages. */
bool maps_huge_pages_seen(void);
struct layer_status maps_status(void);

#endif
