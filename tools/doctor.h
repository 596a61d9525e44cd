/* The parts of `fimrc doctor`. */
#ifndef TOOLS_DOCTOR_H
#define TOOLS_DOCTOR_H

#include "shim/report/report.h"

/* Only VERDICT_FAIL, which means that fimrc cannot work safely, changes the exit status. */
enum verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_WARN, VERDICT_FAIL };

/* `remedy` says what to do, and is NULL only where there is nothing to do. */
__attribute__((format(printf, 4, 5))) void finding(enum verdict verdict, const char *topic,
                                                   const char *remedy, const char *format, ...);

void check_devices(void);
void check_memlock(void);
void check_userfaultfd(void);
void check_providers(const char *library);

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
