/* Two verbs endpoints on one domain, connected to each other in the emulated machine. */
#ifndef TESTS_PROGRAMS_SUPPORT_CONNECTION_H
#define TESTS_PROGRAMS_SUPPORT_CONNECTION_H

#include "tests/programs/support/support.h"

#include <rdma/fi_endpoint.h>

struct connection {
    struct link link;
    struct fid_eq *events;
    struct fid_cq *completions; /* of both endpoints */
    struct fid_pep *listener;
    struct fid_ep *initiator, *target;
};

/* Skips the program outside the emulated machine. */
struct connection open_connection(void);
/* A refused access breaks the endpoints; this replaces them. */
void reconnect(struct connection *connection);
/* Waits for one completion, and says whether its operation succeeded. */
bool await_completion(struct connection *connection);

#endif
