/* The allocators that fimrc must live with, each on either side of it in LD_PRELOAD. */
#ifndef TESTS_SUITES_ALLOCATORS_H
#define TESTS_SUITES_ALLOCATORS_H

#include "tests/harness/harness.h"

struct allocator {
    const char *name, *library;
    bool ahead;
};

/* mimalloc has no number here, since each of its major versions has another. */
static const struct allocator allocators[] = {
    {"jemalloc behind", "libjemalloc.so.2"},         {"jemalloc ahead", "libjemalloc.so.2", true},
    {"tcmalloc behind", "libtcmalloc_minimal.so.4"}, {"tcmalloc ahead", "libtcmalloc_minimal.so.4", true},
    {"mimalloc behind", "libmimalloc.so"},           {"mimalloc ahead", "libmimalloc.so", true},
};

/* Settings that load the allocator and have it give memory back at once. Skips if it is not installed. */
static inline const char *with_allocator(struct allocator allocator)
{
    if (*run_plain("LD_PRELOAD=%s true", allocator.library).err)
        skip("%s is not installed", allocator.library);
    return text_of(
        "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0 TCMALLOC_AGGRESSIVE_DECOMMIT=true "
        "MIMALLOC_PURGE_DELAY=0 MIMALLOC_DECOMMIT_DELAY=0 MIMALLOC_RESET_DELAY=0 LD_PRELOAD=\"%s %s\"",
        allocator.ahead ? allocator.library : "$LIBFIMRC", allocator.ahead ? "$LIBFIMRC" : allocator.library);
}

#endif
