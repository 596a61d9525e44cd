/*
 * Completes an mremap that failed because of the watcher. mremap takes only one mapping at a time. A piece
 * that is added beside a watched mapping does not merge with it, and once it is touched it never will. So a
 * call that works without fimrc could fail with EFAULT, and this module then does it piece by piece.
 *
 * It owns no state, and takes only `buffer_lock`. It may run in the mremap hook, even in a signal handler.
 */
#ifndef HOOKS_MMAP_REGROW_H
#define HOOKS_MMAP_REGROW_H

#include "hooks/mmap/effects.h"

/* Call it when an mremap has failed. It returns the result to give instead, and sets errno to match. */
long regrow_in_pieces(const struct effect *effect);

#endif
