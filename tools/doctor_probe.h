/* The doctor's calls into libfabric, which is loaded on demand because no other subcommand needs it. */
#ifndef TOOLS_DOCTOR_PROBE_H
#define TOOLS_DOCTOR_PROBE_H

#include "shim/report/snapshot.h"

/* The core providers that libfabric offers here. */
enum { MOST_PROVIDERS = 32 };
struct providers {
    uint32_t version;
    const char *path;
    size_t count;
    char names[MOST_PROVIDERS][SNAPSHOT_NAME_SIZE];
};
/* Returns NULL, or why libfabric cannot be loaded. */
const char *probe_list(struct providers *providers);

/*
 * The live test, which runs in a process of its own and returns its exit status. It registers a malloc block
 * and a mapping twice each, gives each back, and registers what then lies at the same address. So a sound
 * cache sees PROBE_HITS hits, and one that serves released memory sees more.
 */
enum { PROBE_HITS = 2, PROBE_UNUSABLE = 3 };
int probe_run(const char *provider);

#endif
