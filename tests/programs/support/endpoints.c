/* Opens the two endpoints of endpoints.h. */
#include "tests/programs/support/endpoints.h"

#include <rdma/fi_cm.h>

enum { NAME_SIZE = 128, QUEUE_SIZE = 4096 };

/* EFA in libfabric 1.17 takes one endpoint for each address vector. */
static struct fid_ep *open_endpoint(struct connection *connection, struct fid_av **addresses)
{
    struct fid_domain *domain = connection->link.domain;
    struct fid_ep *endpoint;

    EXPECT_OK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, addresses, NULL));
    EXPECT_OK(fi_endpoint(domain, connection->link.info, &endpoint, NULL));
    EXPECT_OK(fi_ep_bind(endpoint, &(*addresses)->fid, 0));
    EXPECT_OK(fi_ep_bind(endpoint, &connection->completions->fid, FI_SEND | FI_RECV));
    EXPECT_OK(fi_enable(endpoint));
    return endpoint;
}

static void introduce(struct fid_ep *endpoint, struct fid_av *addresses)
{
    char name[NAME_SIZE];
    fi_addr_t address;

    EXPECT_OK(fi_getname(&endpoint->fid, name, &(size_t){sizeof name}));
    EXPECT_THAT(fi_av_insert(addresses, name, 1, &address, 0, NULL), ==, 1);
    EXPECT_THAT(address, ==, 0);
}

struct connection open_endpoints(struct fi_info *hints)
{
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_CONTEXT, .size = QUEUE_SIZE};
    struct fid_av *initiators_addresses, *targets_addresses;

    hints->ep_attr->type = FI_EP_RDM;
    struct connection connection = {open_link_with(hints)};
    EXPECT_OK(fi_cq_open(connection.link.domain, &attributes, &connection.completions, NULL));
    connection.initiator = open_endpoint(&connection, &initiators_addresses);
    connection.target = open_endpoint(&connection, &targets_addresses);
    introduce(connection.target, initiators_addresses);
    introduce(connection.initiator, targets_addresses);
    return connection;
}

void make_progress(struct connection *connection)
{
    struct fi_cq_entry entry;

    fi_cq_read(connection->completions, &entry, 0);
}
