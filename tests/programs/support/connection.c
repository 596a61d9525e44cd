#include "tests/programs/support/connection.h"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MACHINE_ADDRESS "10.77.0.1" /* tests/harness/vm/boot gives it to a dummy interface */

enum { TIMEOUT_MS = 60000 };

/* For the listener, or for an endpoint that will connect to `peer`. */
static struct fi_info *verbs_info(const struct sockaddr_in *peer)
{
    struct fi_info *hints = hints_for("verbs"), *info;

    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_MSG;
    hints->dest_addr = (void *)peer;
    hints->dest_addrlen = peer ? sizeof *peer : 0;
    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), peer ? NULL : MACHINE_ADDRESS, peer ? NULL : "0",
                         peer ? 0 : FI_SOURCE, hints, &info));
    hints->dest_addr = NULL;
    fi_freeinfo(hints);
    return info;
}

static struct fid_ep *open_endpoint(struct connection *connection, struct fi_info *info)
{
    struct fid_ep *endpoint;

    EXPECT_OK(fi_endpoint(connection->link.domain, info, &endpoint, NULL));
    EXPECT_OK(fi_ep_bind(endpoint, &connection->events->fid, 0));
    EXPECT_OK(fi_ep_bind(endpoint, &connection->completions->fid, FI_SEND | FI_RECV));
    EXPECT_OK(fi_enable(endpoint));
    fi_freeinfo(info);
    return endpoint;
}

static struct fi_info *await_event(struct connection *connection, uint32_t expected)
{
    struct fi_eq_cm_entry entry;
    uint32_t event;

    do
        EXPECT_THAT(fi_eq_sread(connection->events, &event, &entry, sizeof entry, TIMEOUT_MS, 0), >, 0);
    while (event == FI_SHUTDOWN);
    EXPECT_THAT(event, ==, expected);
    return entry.info;
}

static void connect_endpoints(struct connection *connection)
{
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_CONTEXT};
    struct sockaddr_in address;
    size_t size = sizeof address;

    EXPECT_OK(fi_cq_open(connection->link.domain, &attributes, &connection->completions, NULL));
    EXPECT_OK(fi_getname(&connection->listener->fid, &address, &size));
    connection->initiator = open_endpoint(connection, verbs_info(&address));
    EXPECT_OK(fi_connect(connection->initiator, &address, NULL, 0));
    connection->target = open_endpoint(connection, await_event(connection, FI_CONNREQ));
    EXPECT_OK(fi_accept(connection->target, NULL, 0));
    await_event(connection, FI_CONNECTED);
    await_event(connection, FI_CONNECTED);
}

struct connection open_connection(void)
{
    struct connection connection = {0};
    struct link *link = &connection.link;

    if (access("/run/job/boot", F_OK))
        skip_program("this runs only in the emulated machine");
    link->info = verbs_info(NULL);
    EXPECT_OK(fi_fabric(link->info->fabric_attr, &link->fabric, NULL));
    EXPECT_OK(fi_domain(link->fabric, link->info, &link->domain, NULL));
    EXPECT_OK(
        fi_eq_open(link->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &connection.events, NULL));
    EXPECT_OK(fi_passive_ep(link->fabric, link->info, &connection.listener, NULL));
    EXPECT_OK(fi_pep_bind(connection.listener, &connection.events->fid, 0));
    EXPECT_OK(fi_listen(connection.listener));
    connect_endpoints(&connection);
    return connection;
}

void reconnect(struct connection *connection)
{
    EXPECT_OK(fi_close(&connection->initiator->fid));
    EXPECT_OK(fi_close(&connection->target->fid));
    EXPECT_OK(fi_close(&connection->completions->fid));
    connect_endpoints(connection);
}

bool await_completion(struct connection *connection)
{
    uint64_t deadline = now_ms() + TIMEOUT_MS;
    struct fi_cq_entry entry;
    ssize_t result;

    while ((result = fi_cq_read(connection->completions, &entry, 1)) == -FI_EAGAIN && now_ms() < deadline)
        sched_yield();
    EXPECT(result == 1 || result == -FI_EAVAIL);
    if (result == -FI_EAVAIL) {
        struct fi_cq_err_entry error[2] = {0}; /* a newer libfabric's is longer than the header's */
        EXPECT_THAT(fi_cq_readerr(connection->completions, error, 0), >, 0);
    }
    return result == 1;
}
