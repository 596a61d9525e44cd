/* Two reliable datagram endpoints on one domain, each of which has the other at address 0. */
#ifndef TESTS_PROGRAMS_SUPPORT_ENDPOINTS_H
#define TESTS_PROGRAMS_SUPPORT_ENDPOINTS_H

#include "tests/programs/support/connection.h"

/* Frees the hints. The connection has no listener and no event queue, and needs no reconnect(). */
struct connection open_endpoints(struct fi_info *hints);

/* Lets the provider make progress, and takes no completion. */
void make_progress(struct connection *connection);

/* Posts an operation, for as long as the provider says to try again. */
#define POST(connection, call)                                                                               \
    do {                                                                                                     \
        ssize_t result_;                                                                                     \
        while ((result_ = (call)) == -FI_EAGAIN)                                                             \
            make_progress(connection);                                                                       \
        EXPECT_OK(result_);                                                                                  \
    } while (0)

#endif
