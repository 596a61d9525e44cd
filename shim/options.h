/*
 * The FIMRC_* variables. options_load() runs once, when the program opens its first fabric, so a process
 * that opens none prints nothing. The values never change afterwards and may be read from any context.
 */
#ifndef SHIM_OPTIONS_H
#define SHIM_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#define OPTION_UNLIMITED UINT64_MAX /* also "never" */
#define OPTION_AUTO (UINT64_MAX - 1)

enum mode { MODE_CACHE, MODE_SHARE, MODE_OBSERVE, MODE_OFF };
enum remote { REMOTE_AUTO, REMOTE_COVER, REMOTE_EXACT, REMOTE_READ, REMOTE_OFF };
enum free_policy { FREE_AUTO, FREE_DROP, FREE_KEEP };
enum backstop { BACKSTOP_TRY, BACKSTOP_YES, BACKSTOP_NO };
enum log_level { LOG_LEVEL_ERROR, LOG_LEVEL_WARN, LOG_LEVEL_INFO, LOG_LEVEL_DEBUG };

enum { OPTION_LIST_SIZE = 256, OPTION_PATH_SIZE = 4096 };

struct options {
    enum mode mode;
    uint64_t max_bytes;
    uint64_t max_regions;
    uint64_t min_size;
    uint64_t idle_timeout_ns;
    enum remote remote;
    enum free_policy free_policy;
    bool widen;
    enum backstop userfaultfd;
    bool verify;
    bool shared_memory;
    char providers[OPTION_LIST_SIZE];
    bool verbs;
    bool cuda;
    char stats[OPTION_PATH_SIZE]; /* "off", "stderr" or a path */
    uint64_t stats_interval_ns;
    int stats_signal; /* 0 for none */
    bool sites;
    enum log_level log;
};

extern struct options options;

/* Fills `options` from the environment. Each bad value or unknown name gets a line; returns their number. */
unsigned options_load(void);

/* Whether FIMRC_PROVIDERS lets fimrc cache on this core provider, such as "verbs". */
bool options_allow_provider(const char *name);

#endif
