/* What the command line chose. The command sends a copy to each worker that it starts. */
#ifndef TOOLS_CHECK_SETTINGS_H
#define TOOLS_CHECK_SETTINGS_H

#include "tools/check/message.h"

#define LOOPBACK "127.0.0.1"

struct settings {
    /* An empty name leaves the choice to libfabric. */
    char provider[NAME_BYTES], domain[NAME_BYTES];
    char source[NAME_BYTES]; /* The IP address on which a provider that uses sockets is to listen. */
    /*
     * How long a worker may stay silent. A transfer gets half of that, and the other host gets twice that, so
     * that whoever is nearest to a hang is the one to report it.
     */
    uint64_t timeout_ns;
};

#endif
