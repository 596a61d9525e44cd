/*
 * revoke PROVIDER read|write STEP...
 * Does a key still work after its owner has given up on the transfer?
 *
 * An owner exposes one buffer for 50 ordinary transfers, exposes it once more, and carries out the steps.
 * Only then does a peer use that last key. The program prints "refused" or "landed".
 *
 *   close          closes the exposed region       retry       exposes the same buffer again, and keeps it
 * open cancel         cancels a receive               reap        reads the completion of that cancel
 *   cancel-apart   cancels on another thread       fail        makes a read with a bad key, and reads the
 * error cancel-context cancels on a scalable endpoint's context    cancel-shared  cancels on a shared receive
 * context endpoint       closes an endpoint              probe       probes for a message and finds none
 *   counter        reads a counter's errors        refusal     reads an event queue's error
 *   elsewhere      cancels on the peer's domain    sleep=MS    waits
 *   polled-counter as counter, but after fi_poll
 *   with-counter   as the first step, binds a counter to the owner's endpoint
 */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* for fi_poll */

#include "tests/programs/support/support.h"

#include <netinet/in.h>
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>

#define POST(call)                                                                                           \
    for (long result; (result = (call)) != 0; progress())                                                    \
    EXPECT_THAT(result, ==, -FI_EAGAIN)

enum { SIZE = 128 << 10, TRANSFERS = 50, WAIT_MS = 20000 };

struct side {
    struct link link;
    struct fid_av *addresses;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    fi_addr_t other;
    int completions;
    char *buffer;
};

static struct side owner, peer;
static struct fid_mr *exposed, *peers_region;
static struct fi_context2 contexts[4];
static const char *provider;
static bool writing;

static void poll_side(struct side *side)
{
    struct fi_cq_err_entry entry[2] = {0}; /* A newer libfabric's is longer than the header's. */
    const ssize_t count = fi_cq_read(side->queue, entry, 1);

    if (count == 1 || (count == -FI_EAVAIL && fi_cq_readerr(side->queue, entry, 0) == 1))
        side->completions++;
}

/*
 * It is cleared once the owner must not learn of any more errors, which could stand in for the step under
 * test.
 */
static bool owner_reads_errors = true;

static void progress(void)
{
    if (owner_reads_errors)
        poll_side(&owner);
    else
        fi_cq_read(owner.queue, NULL, 0);
    poll_side(&peer);
}

static bool await(struct side *side, uint64_t wait_ms)
{
    for (const uint64_t end = now_ms() + wait_ms; !side->completions && now_ms() < end;)
        progress();
    return side->completions && side->completions--;
}

static struct fid_cntr *open_counter(void)
{
    struct fid_cntr *counter;

    EXPECT_OK(fi_cntr_open(owner.link.domain, &(struct fi_cntr_attr){0}, &counter, NULL));
    return counter;
}

/* Up to libfabric 2.1, EFA takes one endpoint for each address vector. */
static struct fid_ep *open_endpoint(struct side *side, struct fid_av **addresses, bool with_counter)
{
    struct fid_ep *endpoint;

    EXPECT_OK(fi_av_open(side->link.domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, addresses, NULL));
    EXPECT_OK(fi_endpoint(side->link.domain, side->link.info, &endpoint, NULL));
    EXPECT_OK(fi_ep_bind(endpoint, &side->queue->fid, FI_TRANSMIT | FI_RECV));
    EXPECT_OK(fi_ep_bind(endpoint, &(*addresses)->fid, 0));
    if (with_counter)
        EXPECT_OK(fi_ep_bind(endpoint, &open_counter()->fid, FI_READ));
    EXPECT_OK(fi_enable(endpoint));
    return endpoint;
}

static void open_side(struct side *side, bool with_counter)
{
    const char *fabric = getenv("EFA_FABRIC");
    struct fi_info *hints = hints_for(provider);

    hints->caps = FI_MSG | FI_RMA | (fabric && strcmp(fabric, "efa-direct") == 0 ? 0 : FI_TAGGED);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    side->link = open_link_with(hints);
    EXPECT_OK(
        fi_cq_open(side->link.domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_DATA}, &side->queue, NULL));
    side->endpoint = open_endpoint(side, &side->addresses, with_counter);
    side->buffer = map_filled(SIZE, 0);
}

static void introduce(struct side *side, const struct side *other)
{
    char name[128];

    EXPECT_OK(fi_getname(&other->endpoint->fid, name, &(size_t){sizeof name}));
    EXPECT_THAT(fi_av_insert(side->addresses, name, 1, &side->other, 0, NULL), ==, 1);
}

static struct fid_mr *register_on(struct side *side, char *buffer, uint64_t access, uint64_t key)
{
    struct fid_mr *region;

    EXPECT_OK(fi_mr_reg(side->link.domain, buffer, SIZE, access, 0, key, 0, &region, NULL));
    return region;
}

static struct fid_mr *expose(uint64_t key)
{
    return register_on(&owner, owner.buffer, writing ? FI_REMOTE_WRITE : FI_REMOTE_READ, key);
}

static bool transfer_lands(uint64_t key, char mark, uint64_t wait_ms)
{
    const bool by_address = owner.link.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    const struct fi_rma_iov target = {by_address ? (uintptr_t)owner.buffer : 0, SIZE, key};
    const struct iovec source = {peer.buffer, SIZE};
    void *descriptor = fi_mr_desc(peers_region);
    const struct fi_msg_rma message = {&source, &descriptor, 1, peer.other, &target, 1, &contexts[0]};

    memset(writing ? peer.buffer : owner.buffer, mark, SIZE);
    POST(writing ? fi_writemsg(peer.endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                 : fi_readmsg(peer.endpoint, &message, FI_COMPLETION));
    await(&peer, wait_ms);
    return (writing ? owner.buffer : peer.buffer)[0] == mark;
}

/* The result does not matter, since a program gives up whether or not the provider can cancel. */
static void *cancel_on(void *endpoint)
{
    fi_cancel(&((struct fid_ep *)endpoint)->fid, &contexts[1]);
    return NULL;
}

static void cancel(void)
{
    if (owner.link.info->caps & FI_TAGGED)
        POST(fi_trecv(owner.endpoint, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, &contexts[1]));
    cancel_on(owner.endpoint);
}

static void cancel_apart(void)
{
    pthread_t thread;

    EXPECT_OK(pthread_create(&thread, NULL, cancel_on, owner.endpoint));
    EXPECT_OK(pthread_join(thread, NULL));
}

static void cancel_context(void)
{
    struct fid_ep *scalable, *context;

    EXPECT_OK(fi_scalable_ep(owner.link.domain, owner.link.info, &scalable, NULL));
    EXPECT_OK(fi_rx_context(scalable, 0, NULL, &context, NULL));
    cancel_on(context);
}

static void cancel_shared(void)
{
    struct fid_ep *context;

    EXPECT_OK(fi_srx_context(owner.link.domain, owner.link.info->rx_attr, &context, NULL));
    cancel_on(context);
}

static void cancel_elsewhere(void)
{
    cancel_on(peer.endpoint);
}

static void reap(void)
{
    EXPECT(await(&owner, WAIT_MS));
}

static void fail_a_read(void)
{
    char *buffer = map_filled(SIZE, 0);
    struct fid_mr *region = register_on(&owner, buffer, FI_READ | FI_RECV, 9);

    POST(fi_read(owner.endpoint, buffer, 1, fi_mr_desc(region), owner.other, 0, 0xbad, &contexts[2]));
    reap();
}

static void close_an_endpoint(void)
{
    struct fid_av *addresses;

    EXPECT_OK(fi_close(&open_endpoint(&owner, &addresses, false)->fid));
}

/* This is what MPI_Iprobe does. Finding nothing is an error completion. */
static void probe(void)
{
    const struct fi_msg_tagged message = {.addr = FI_ADDR_UNSPEC, .tag = 2, .context = &contexts[3]};

    POST(fi_trecvmsg(owner.endpoint, &message, FI_PEEK | FI_COMPLETION));
    reap();
}

static void read_counter_errors(void)
{
    struct fid_cntr *counter = open_counter();

    EXPECT_OK(fi_cntr_adderr(counter, 1));
    EXPECT_THAT(fi_cntr_readerr(counter), ==, 1);
}

/* The provider reads the counter's errors itself in the poll. */
static void poll_and_read_counter_errors(void)
{
    struct fid_cntr *counter = open_counter();
    struct fid_poll *set;
    void *ready;

    EXPECT_OK(fi_poll_open(owner.link.domain, &(struct fi_poll_attr){0}, &set));
    EXPECT_OK(fi_poll_add(set, &counter->fid, 0));
    EXPECT_OK(fi_cntr_adderr(counter, 1));
    EXPECT_THAT(fi_poll(set, &ready, 1), ==, 1);
    EXPECT_THAT(fi_cntr_readerr(counter), ==, 1);
}

/* Connects, on a fabric of its own, to a port of ours on which nothing listens. */
static void read_a_refusal(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int bound = socket(AF_INET, SOCK_STREAM, 0);
    struct fi_info *hints = hints_for("tcp");
    struct fi_eq_err_entry error = {0};
    struct fid_ep *endpoint;
    struct fid_eq *events;
    struct fid_cq *queue;
    uint32_t event;
    char entry[256];

    EXPECT_OK(bind(bound, (struct sockaddr *)&address, sizeof address));
    EXPECT_OK(getsockname(bound, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    hints->ep_attr->type = FI_EP_MSG;
    hints->addr_format = FI_SOCKADDR_IN;

    const struct link link = open_link_with(hints);
    EXPECT_OK(fi_eq_open(link.fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &events, NULL));
    EXPECT_OK(fi_cq_open(link.domain, &(struct fi_cq_attr){0}, &queue, NULL));
    EXPECT_OK(fi_endpoint(link.domain, link.info, &endpoint, NULL));
    EXPECT_OK(fi_ep_bind(endpoint, &events->fid, 0));
    EXPECT_OK(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
    EXPECT_OK(fi_connect(endpoint, &address, NULL, 0));
    EXPECT_THAT(fi_eq_sread(events, &event, entry, sizeof entry, WAIT_MS, 0), ==, -FI_EAVAIL);
    EXPECT_THAT(fi_eq_readerr(events, &error, 0), >, 0);
}

static void close_exposed(void)
{
    must_close(exposed);
}

static void retry(void)
{
    expose(2);
}

static void carry_out(const char *word)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {
        {"close", close_exposed},
        {"retry", retry},
        {"cancel", cancel},
        {"reap", reap},
        {"cancel-apart", cancel_apart},
        {"cancel-context", cancel_context},
        {"cancel-shared", cancel_shared},
        {"elsewhere", cancel_elsewhere},
        {"fail", fail_a_read},
        {"endpoint", close_an_endpoint},
        {"probe", probe},
        {"counter", read_counter_errors},
        {"refusal", read_a_refusal},
        {"polled-counter", poll_and_read_counter_errors},
    };

    if (strncmp(word, "sleep=", strlen("sleep=")) == 0) {
        sleep_ms(atoi(word + strlen("sleep=")));
        return;
    }
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        if (strcmp(word, steps[i].name) == 0) {
            steps[i].run();
            return;
        }
    }
    FAIL("no such step: %s", word);
}

int main(int argc, char **argv)
{
    EXPECT_MSG(argc > 3, "usage: revoke PROVIDER read|write STEP...");
    const bool with_counter = strcmp(argv[3], "with-counter") == 0;

    provider = argv[1];
    writing = strcmp(argv[2], "write") == 0;
    open_side(&owner, with_counter);
    open_side(&peer, false);
    introduce(&owner, &peer);
    introduce(&peer, &owner);
    peers_region = register_on(&peer, peer.buffer, LOCAL_RIGHTS, 1);
    for (int mark = 1; mark <= TRANSFERS; mark++) {
        exposed = expose(1);
        EXPECT(transfer_lands(fi_mr_key(exposed), (char)mark, WAIT_MS));
        close_exposed();
    }

    exposed = expose(1);
    const uint64_t old_key = fi_mr_key(exposed);
    for (int i = 3 + with_counter; i < argc; i++)
        carry_out(argv[i]);
    owner_reads_errors = false;
    /* Some providers drop a transfer with a bad key and never complete it. */
    puts(transfer_lands(old_key, 'L', 3000) ? "landed" : "refused");
    return 0;
}
