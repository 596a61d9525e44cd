/*
 * A worker's one reliable-datagram endpoint, with everything that belongs to it. A call into libfabric that
 * fails here ends the worker through control_give_up().
 */
#ifndef TOOLS_CHECK_ENDPOINT_H
#define TOOLS_CHECK_ENDPOINT_H

#include "tools/check/settings.h"

#include <rdma/fi_domain.h>

void endpoint_open(const struct settings *settings);
void endpoint_close(void);
/* Puts the endpoint's name, provider, domain and host, and libfabric's version, into the message. */
void endpoint_describe(struct message *message);
/* Makes the endpoint that the message describes the other end of every transfer. */
void endpoint_meet(const struct message *message);
/* Waits for the command's next message, and meanwhile lets the provider serve the other end. */
struct message endpoint_await_message(void);

/* Only one region is open at a time, since all have the same key where the program chooses it. */
struct fid_mr *region_open(void *buffer, size_t size, uint64_t access);
void region_close(struct fid_mr *region);
struct target region_target(struct fid_mr *region, const void *buffer);

enum operation { OPERATION_READ, OPERATION_WRITE };

struct transfer {
    enum operation operation;
    void *buffer; /* It holds TRANSFER_BYTES. */
    struct fid_mr *region;
    struct target target;
    bool may_fail; /* The target's key should be dead. */
};

void endpoint_transfer(const struct transfer *transfer);
/* Posts a receive and cancels it, as a program does when its wait for an answer times out. */
void endpoint_cancel_a_receive(void);

#endif
