/*
 * Facts about the host, on which the library and `fimrc doctor` must agree. Each call asks anew, so this
 * module owns no state and takes no lock. Program context.
 */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#include "base/compiler.h"

struct memlock {
    uint64_t limit; /* RLIMIT_MEMLOCK in bytes, or UINT64_MAX if it is unlimited. */
    bool lifted;    /* CAP_IPC_LOCK lets this process ignore a limit that is set. */
};

struct memlock host_memlock(void);
bool host_has_ipc_lock_capability(void);
/* The bytes of RAM, or the lowest limit of this process's cgroup and those above it if that is less. */
uint64_t host_usable_memory(void);
/* The number of ranks that the launcher says share this host, or 1. */
uint64_t host_local_ranks(void);
/* How many mappings a process may have. */
uint64_t host_mapping_limit(void);
bool host_kernel_at_least(uint32_t major, uint32_t minor);

#endif
