/* The doctor's calls into libfabric, which is loaded on demand because no other subcommand needs it. */
#ifndef TOOLS_DOCTOR_PROBE_H
#define TOOLS_DOCTOR_PROBE_H

#include "shim/report/snapshot.h"

/* A domain that a program can get here. What fimrc does on it depends on the hints that the program gives. */
struct offer {
    char provider[SNAPSHOT_NAME_SIZE]; /* The core provider, or efa-direct. */
    const char *kind; /* Words such as " with FI_ATOMIC", or "" for the provider's first offer. */
};

enum { MOST_OFFERS = 128 };
struct providers {
    uint32_t version;
    const char *path;
    size_t count;
    struct offer offers[MOST_OFFERS]; /* Those of one provider stand together, with its first offer first. */
};
/* Returns NULL, or why libfabric cannot be loaded. */
const char *probe_list(struct providers *providers);

/*
 * The live test, which runs in a process of its own and returns its exit status. It registers a malloc block
 * and a mapping twice each, gives each back, and registers what then lies at the same address. So a sound
 * cache sees PROBE_HITS hits, and one that serves released memory sees more.
 */
enum { PROBE_HITS = 2, PROBE_UNUSABLE = 3 };
int probe_run(const char *provider, const char *kind);

#endif
