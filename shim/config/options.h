/*
 * The values of the FIMRC_* variables. This module owns `options` and takes no lock.
 *
 * options_load() runs once, in program context, when the program opens its first fabric, so a process that
 * opens none prints nothing. The values never change afterwards and may be read anywhere. A forked child
 * inherits them. shim/config/option_table.h says how to add an option.
 */
#ifndef SHIM_CONFIG_OPTIONS_H
#define SHIM_CONFIG_OPTIONS_H

#include "shim/config/log.h"

#include <stdbool.h>
#include <stdint.h>

#define OPTION_UNLIMITED UINT64_MAX /* For a time, this means "never". */
#define OPTION_AUTO (UINT64_MAX - 1)

/* Each enum is in the order of its option's `choices` in the table. */
enum mode { MODE_CACHE, MODE_SHARE, MODE_OBSERVE, MODE_OFF };
enum remote { REMOTE_AUTO, REMOTE_COVER, REMOTE_EXACT, REMOTE_READ, REMOTE_OFF };
enum free_policy { FREE_AUTO, FREE_DROP, FREE_KEEP };
enum monitor { MONITOR_AUTO, MONITOR_YES, MONITOR_NO };
enum backstop { BACKSTOP_TRY, BACKSTOP_YES, BACKSTOP_NO }; /* The values of FIMRC_USERFAULTFD. */

enum { OPTION_LIST_SIZE = 256, OPTION_PATH_SIZE = 4096 };

struct options {
    enum mode mode;
    uint64_t max_bytes;
    uint64_t max_regions;
    uint64_t min_size;
    uint64_t idle_timeout_ns;
    bool idle_timeout_is_chosen; /* The user gave a valid value, which may equal the default. */
    enum remote remote;
    uint64_t revoke_after_ns;
    enum free_policy free_policy;
    bool widen;
    enum backstop userfaultfd;
    bool verify;
    bool shared_memory;
    char providers[OPTION_LIST_SIZE];
    enum monitor monitor;
    bool verbs;
    bool cuda;
    char stats[OPTION_PATH_SIZE]; /* "off", "stderr" or a path. */
    uint64_t stats_interval_ns;
    int stats_signal; /* 0 for none. */
    bool sites;
    enum log_level log;
};

extern struct options options;

/* Fills `options` from the environment. Logs each bad value or unknown name, and returns their number. */
unsigned options_load(void);

/* Whether FIMRC_PROVIDERS lets fimrc cache on this core provider, such as "verbs". */
bool options_allow_provider(const char *name);

#endif
