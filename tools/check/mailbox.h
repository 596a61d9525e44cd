/*
 * A channel through two files in a folder that both tasks of a launch can see. It opens no port, needs no
 * library of the launcher's, and admits nobody but the same user.
 */
#ifndef TOOLS_CHECK_MAILBOX_H
#define TOOLS_CHECK_MAILBOX_H

#include "base/text.h"
#include "tools/check/channel.h"
#include "tools/check/launcher.h"

/* Waits for the other of two tasks. On a failure it returns NULL and adds the reason to `why`. */
const struct channel *mailbox_open(const char *folder, struct task task, uint64_t timeout_ns,
                                   struct text *why);

#endif
