/*
 * A stand-in EFA device: a preload that answers the libibverbs and libefa calls of libfabric's own EFA
 * provider, between processes of one user. A region is an io_uring registered buffer and every byte moves
 * through it, so a stale region carries old bytes. This header is what tests see of it.
 *
 *   EFA_STANDIN_COUNTS=FILE    Each process appends its count of real registrations to FILE at exit.
 *   EFA_STANDIN_NETWORK=NAME   Only processes with the same NAME reach each other.
 *   EFA_STANDIN_RDMA=read|none The device is an older one, without RDMA write or without any RDMA.
 */
#ifndef TESTS_FAKES_EFA_EFA_H
#define TESTS_FAKES_EFA_EFA_H

#include <dlfcn.h>
#include <stddef.h>

/* The counts of one process, beneath every cache. They start again in a child. */
struct efa_counters {
    _Atomic long pins, unpins, pinned_bytes;
    _Atomic long sends, reads, writes; /* those that succeeded */
    _Atomic long refused_keys;
    _Atomic long unpins_by_other_threads; /* than the main one */
    void (*_Atomic after_next_pin)(void); /* A test may set it. It is called once, inside the registration. */
    void (*_Atomic after_next_unpin)(void); /* The same for a close, once the key is free. */
};

/* Returns NULL unless the stand-in is loaded. */
static inline struct efa_counters *efa_counters(void)
{
    return dlsym(RTLD_DEFAULT, "efa_standin_counters");
}

#endif
