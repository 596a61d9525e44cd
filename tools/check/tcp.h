/* A channel over TCP, between a listener and a caller. The listener binds one address and takes one call. */
#ifndef TOOLS_CHECK_TCP_H
#define TOOLS_CHECK_TCP_H

#include "base/text.h"
#include "tools/check/channel.h"
#include "tools/check/settings.h"

struct tcp_address {
    char host[256], port[8];
};

/* Takes HOST, HOST:PORT, an IPv6 address, or [ADDRESS]:PORT. Returns false if it is none of those. */
bool tcp_parse(const char *typed, struct tcp_address *address);

/*
 * Each waits for the other until the settings' timeout, and makes the connection's own address the settings'
 * source. On a failure it returns NULL and adds the reason to `why`.
 */
const struct channel *tcp_listen(const struct tcp_address *address, struct settings *settings,
                                 struct text *why);
const struct channel *tcp_call(const struct tcp_address *address, struct settings *settings,
                               struct text *why);

#endif
