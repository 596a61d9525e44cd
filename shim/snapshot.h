/* What the running library knows about itself at one moment: the input of every report. */
#ifndef SHIM_SNAPSHOT_H
#define SHIM_SNAPSHOT_H

#include "shim/counters.h"

#include <stdbool.h>
#include <stdint.h>

enum { SNAPSHOT_DOMAINS = 64, SNAPSHOT_NAME_SIZE = 64, SNAPSHOT_NOTE_SIZE = 128 };

/* Domains alike in all but their counts share a row. */
struct domain_row {
    char provider[SNAPSHOT_NAME_SIZE];
    char name[SNAPSHOT_NAME_SIZE];
    char note[SNAPSHOT_NOTE_SIZE]; /* why it is not cached, or empty */
    bool cached;
    bool pins;         /* false for software providers, where there is nothing to gain */
    bool own_cache;    /* the provider's own cache was on */
    bool cover;        /* remote rights may be served by a wider region */
    bool program_keys; /* the program chooses the keys */
    uint64_t opened, hits, misses, bypasses;
};

struct size_row {
    uint64_t hits, misses, bypasses;
    uint64_t miss_ns; /* provider time in the misses */
};

enum layer { LAYER_MAPPING_KINDS, LAYER_ALLOCATOR, LAYER_MAPPING_CALLS, LAYER_USERFAULTFD, LAYER_COUNT };

struct layer_row {
    bool active;
    char note[SNAPSHOT_NOTE_SIZE]; /* the allocator's name, or why the layer is not at work */
};

struct snapshot {
    uint64_t totals[TOTAL_COUNT];
    uint64_t misses[MISS_COUNT];
    uint64_t bypasses[BYPASS_COUNT];
    struct size_row sizes[SIZE_CLASSES];
    struct layer_row layers[LAYER_COUNT];
    uint64_t max_bytes, max_regions; /* with "auto" worked out */
    uint64_t memlock_limit;          /* UINT64_MAX where none applies */
    uint32_t libfabric_version;      /* as fi_version() gives it; 0 without libfabric */
    uint32_t domain_count;
    struct domain_row domains[SNAPSHOT_DOMAINS];
};

/* Any context but a hook. Allocates nothing. */
void snapshot_take(struct snapshot *snapshot);

#endif
