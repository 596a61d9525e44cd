/*
 * Starts, hears and stops the processes that use libfabric. Each is this command run again, so that a
 * provider that crashes or hangs takes down only the case in hand.
 */
#ifndef TOOLS_CHECK_WORKER_H
#define TOOLS_CHECK_WORKER_H

#include "tools/check/settings.h"

#include <sys/types.h>

/* The arguments of `fimrc check` that make it a worker. */
#define WORKER_OWNER "--as-owner"
#define WORKER_PEER "--as-peer"

struct worker {
    pid_t pid; /* It is 0 while no process runs. */
    int socket;
    int log; /* It holds what the process has printed. */
    uint64_t timeout_ns;
};

/* `library` is the libfimrc.so to preload, or NULL. A failure shows in worker_ask(). */
void worker_start(struct worker *worker, const char *role, const struct settings *settings,
                  const char *library);
/* Sends the message and returns the worker's next one. If none comes, it returns OUTCOME_BROKEN and why. */
struct message worker_ask(struct worker *worker, const struct message *message);
/* Does nothing if no process runs. */
void worker_stop(struct worker *worker);

#endif
