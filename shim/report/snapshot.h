/*
 * A snapshot holds the library's statistics at one moment, and is the input of every report. The library
 * fills it from its counters, and `fimrc report` from a saved file. This is plain data, with no state and no
 * lock.
 */
#ifndef SHIM_REPORT_SNAPSHOT_H
#define SHIM_REPORT_SNAPSHOT_H

#include "shim/report/counters.h"

enum { SNAPSHOT_DOMAINS = 64, SNAPSHOT_NAME_SIZE = 64, SNAPSHOT_NOTE_SIZE = 128 };

/* Why a domain is not cached, as far as advice needs to know. */
enum domain_refusal {
    REFUSAL_NONE,             /* The domain is cached. */
    REFUSAL_PROVIDERS_OPTION, /* FIMRC_PROVIDERS leaves its provider out. */
    REFUSAL_OTHER,            /* No option would change it. The note gives the reason. */
};

/*
 * The note that must accompany REFUSAL_PROVIDERS_OPTION. Format 1 has no key for the refusal, so a saved
 * report records it only as this exact note, which therefore must not change.
 */
#define PROVIDERS_OPTION_NOTE "left out by FIMRC_PROVIDERS"

/* Domains that differ only in their counts share a row. */
struct domain_row {
    char provider[SNAPSHOT_NAME_SIZE];
    char name[SNAPSHOT_NAME_SIZE];
    enum domain_refusal refusal;              /* Whoever sets `note` sets this too. */
    char note[SNAPSHOT_NOTE_SIZE];            /* The refusal in words, or empty. */
    char why_not_guarded[SNAPSHOT_NOTE_SIZE]; /* It is empty unless the provider's own cache is left alone. */
    bool cached;
    bool guarded;      /* The provider's own cache is in use, and fimrc is its memory monitor. */
    bool pins;         /* False for software providers, where there is nothing to gain. */
    bool own_cache;    /* The provider's own cache was on. */
    bool cover;        /* A wider region may serve a request with remote rights. */
    bool program_keys; /* The program chooses the keys. */
    uint64_t opened, hits, misses, bypasses;
};

/* The requests of one size class. */
struct size_row {
    uint64_t hits, misses, bypasses;
    uint64_t miss_ns; /* The provider's time in the misses. */
};

struct layer_row {
    bool active;
    char note[SNAPSHOT_NOTE_SIZE]; /* The allocator's name, or why the layer is not active. */
};

struct snapshot {
    uint64_t totals[TOTAL_COUNT];
    uint64_t misses[MISS_COUNT];
    uint64_t bypasses[BYPASS_COUNT];
    struct size_row sizes[SIZE_CLASSES];
    struct layer_row layers[LAYER_COUNT];
    uint64_t max_bytes, max_regions; /* The limits in force, with "auto" worked out. */
    uint64_t memlock_limit;          /* UINT64_MAX where none applies. */
    uint32_t libfabric_version;      /* As fi_version() gives it, or 0 without libfabric. */
    uint32_t domain_count;
    struct domain_row domains[SNAPSHOT_DOMAINS];
};

#endif
