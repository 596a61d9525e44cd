/*
 * The settings that all the hooks share. hooks_arm() writes them once. They need no lock and may be read
 * anywhere.
 */
#ifndef HOOKS_WATCH_CONFIG_H
#define HOOKS_WATCH_CONFIG_H

#include "base/atomics.h"
#include "base/range.h"

enum watcher_use { WATCHER_IF_POSSIBLE, WATCHER_REQUIRED, WATCHER_NEVER };
enum parking { PARK_RECURRING, PARK_NEVER, PARK_ALWAYS };

struct hooks_config {
    enum watcher_use watcher;
    enum parking parking;
    uint64_t park_always_ns;    /* How long a block stays parked under PARK_ALWAYS. */
    uint64_t largest_parked;    /* The limit on the bytes of all parked blocks together. */
    bool (*trouble_seen)(void); /* Whether the program may ever have given up on a transfer. */
    void (*leave_gap)(struct range pages,
                      uint32_t events); /* hooks_arm() sets it to unwatch_after_discard(). */
    bool pins_unlimited;                /* The user has lifted the limit on idle bytes. */
    bool shared_memory;                 /* Shared and file mappings may be cached. */
    bool observe;                       /* The entries stand for no registration, so no block is held back. */
};

extern HIDDEN struct hooks_config hooks_config;
/* It is set once `hooks_config` is valid and the table exists. */
extern HIDDEN atomic_bool hooks_armed;

#endif
