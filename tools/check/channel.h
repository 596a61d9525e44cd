/*
 * How the commands on two hosts reach each other. tools/check/tcp.h and tools/check/mailbox.h each make one.
 */
#ifndef TOOLS_CHECK_CHANNEL_H
#define TOOLS_CHECK_CHANNEL_H

#include "tools/check/message.h"

/* A process has at most one channel, so its module holds the state. */
struct channel {
    void (*send)(const struct message *message);
    enum arrival (*receive)(struct message *message, uint64_t deadline_ns);
    void (*close)(void);
};

#endif
