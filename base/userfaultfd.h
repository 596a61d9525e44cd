/*
 * The steps of using userfaultfd to hear of unmapped memory, which the library and `fimrc doctor` share.
 * Ranges are registered for write-protection and never protected, so no fault ever comes, and only the events
 * do.
 *
 * This module owns no state and takes no lock. It may be called anywhere. A failure is returned as -errno.
 */
#ifndef BASE_USERFAULTFD_H
#define BASE_USERFAULTFD_H

#include "base/range.h"

/* Returns a non-blocking descriptor that reports unmaps, discards and moves. -EINVAL means an old kernel. */
long userfaultfd_open(void);
long userfaultfd_watch(long fd, struct range pages);
long userfaultfd_unwatch(long fd, struct range pages);
/*
 * Makes an empty request, which fails with -EAGAIN while an unmap is in flight and with -EINVAL otherwise.
 * That is observed and not documented, so rely on it only where a new descriptor answers -EINVAL.
 */
long userfaultfd_ask_if_quiet(long fd);
/*
 * Whether the page is surely watched. It asks to fill the page from `unreadable`, which fails in another way
 * if it is not. To lift a protection would tell as much, but can make an older kernel copy a pinned page.
 */
bool userfaultfd_is_watching(long fd, uintptr_t page, uintptr_t unreadable);
/* Gives the calling thread a descriptor table of its own, which holds `fd` alone. */
long userfaultfd_isolate(long fd);

/* Tries each of those steps and undoes it. Returns 0 if all of them work on this host. */
long userfaultfd_probe(void);

#endif
