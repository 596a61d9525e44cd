/*
 * What a test sees of "pin", a libfabric provider that is shaped like EFA and pins pages with io_uring.
 * fi_open_ops(&domain->fid, PIN_OPS, 0, (void **)&ops, NULL) gives the table below. Counters and settings
 * belong to the process, not to a domain, and every function may be called from any thread.
 *
 * The environment, read when libfabric loads the provider:
 *   FI_PIN_PAGES=no    pin nothing; transfers then copy from the address, so they are never stale
 *   FI_PIN_MR_MODE=n   report and obey these mr_mode bits in place of EFA's
 *   FI_PIN_NAME=name   pose as another provider
 *   FI_PIN_STATS=1     print the counters on stderr when a fabric closes
 */
#ifndef TESTS_PROVIDER_PIN_H
#define TESTS_PROVIDER_PIN_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* This is FI_MR_BASIC, a name that the headers of libfabric 2 warn about. */
enum { MR_BASIC = 1 };

#define PIN_OPS "pin_ops"

#ifdef __cplusplus /* which has no _Atomic, and only reads counters and sets limits */
#define PIN_ATOMIC volatile
#else
#define PIN_ATOMIC _Atomic
#endif

struct pin_counters {
    PIN_ATOMIC uint64_t calls;            /* of reg, regv and regattr, refused or not */
    PIN_ATOMIC uint64_t registrations;    /* the calls that succeeded */
    PIN_ATOMIC uint64_t closes;           /* of regions */
    PIN_ATOMIC uint64_t inherited_closes; /* by a forked child; as on verbs, each destroys the parent's pin */
    PIN_ATOMIC uint64_t live_regions;
    PIN_ATOMIC uint64_t pinned_bytes; /* the lengths of the live regions, summed */
    PIN_ATOMIC uint64_t peak_pinned_bytes;
    PIN_ATOMIC uint64_t total_bytes; /* the lengths of all registrations ever, summed */
    PIN_ATOMIC uint64_t last_flags;  /* of the latest call */
};

enum pin_event {
    PIN_BEFORE_REGISTER,
    PIN_AFTER_REGISTER, /* the pages are pinned and the call has yet to return */
    PIN_BEFORE_CLOSE,
};

/* Zero means "no limit" or "never" throughout. */
struct pin_settings {
    PIN_ATOMIC uint64_t max_regions; /* beyond these two a call gets -FI_ENOMEM, or `error` if that is set */
    PIN_ATOMIC uint64_t max_bytes;
    PIN_ATOMIC uint64_t max_length; /* a longer region gets -FI_EINVAL */
    PIN_ATOMIC int64_t fail_next;   /* refuse this many calls, likewise */
    PIN_ATOMIC int error;           /* negative */
    PIN_ATOMIC bool
        share_last_region; /* as a cache of its own would, for a range within it; one thread only */
    /* Runs inside the provider's call, on the caller's thread, with none of the provider's locks held. */
    void (*PIN_ATOMIC callback)(enum pin_event event, void *start, size_t length);
};

struct pin_region_info {
    char *start;
    size_t length;
    uint64_t access;
    uint64_t serial; /* which real registration this is, from 1 */
};

/*
 * The int functions give 0, -FI_ENOKEY (no such live region), -FI_EACCES (outside its range or rights) or
 * an errno. `address` is virtual; by key it is an offset when FI_MR_VIRT_ADDR has been taken away.
 */
struct pin_ops {
    const struct pin_counters *counters;
    struct pin_settings *settings;
    bool pins; /* false under FI_PIN_PAGES=no */
    int (*read)(void *descriptor, const void *address, void *to, size_t length);
    int (*write)(void *descriptor, void *address, const void *from, size_t length);
    int (*peer_read)(uint64_t key, uint64_t address, void *to, size_t length);
    int (*peer_write)(uint64_t key, uint64_t address, const void *from, size_t length);
    int (*describe)(void *descriptor, struct pin_region_info *info);
    /* How many live regions overlap the range. It visits every region. */
    size_t (*overlapping)(const void *start, size_t length);
    /* Calls a function such as munmap from the provider's own code. */
    void (*call)(void *function, uintptr_t first, uintptr_t second);
};

#endif
