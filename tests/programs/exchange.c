/*
 * exchange OPERATION WAY [WORD]...
 * Two sides on EFA each register a buffer, transfer, check the bytes and close, 100 times. Each side prints
 * how many messages were wrong and how many transfers failed, and the program fails if any did.
 *
 *   OPERATION  send, read, write, or register for no transfer
 *   WAY        see support/buffers.h
 *   Hints      local (FI_MR_LOCAL, which efa-direct always has), atomic, no-rma, no-keys (neither
 *              FI_MR_PROV_KEY nor FI_MR_VIRT_ADDR), domain or completion (the threading level), null (no
 * hints) Others     threads (both sides in one process), implicit (no local regions), data (immediate data on
 * writes), keep (register once, whatever happens to the pages), small (256 KiB a message, not 2 MiB) Faults
 * closed, beyond, forbidden: the target's region is closed, is too short or lacks the right
 */
#include "tests/programs/support/buffers.h"
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { MESSAGES = 100, LARGEST_DIRECT_SEND = 8192, NAME_SIZE = 64 };

struct side {
    bool is_target;
    int socket; /* to the other side */
    int finished, failed, wrong;
    struct link link;
    struct fid_cq *queue;
    struct fid_av *addresses;
    struct fid_ep *endpoint;
    fi_addr_t peer;
    struct fid_mr *region;
};

struct remote {
    uint64_t address, key;
};

static char **words;

static bool has(const char *word)
{
    for (char **each = words; *each; each++)
        if (strcmp(*each, word) == 0)
            return true;
    return false;
}

static void poll_queue(struct side *side)
{
    struct fi_cq_err_entry entry[2] = {0}; /* a newer libfabric's is longer than the header's */
    const ssize_t count = fi_cq_read(side->queue, entry, 1);

    if (count == -FI_EAVAIL) {
        EXPECT_THAT(fi_cq_readerr(side->queue, entry, 0), ==, 1);
        side->failed++;
    }
    if (count == 1 || count == -FI_EAVAIL)
        side->finished++;
}

/* Trades a record for the other side's, and lets the provider make progress meanwhile. */
static void trade(struct side *side, void *record, size_t size)
{
    ssize_t got;

    EXPECT_THAT(send(side->socket, record, size, MSG_NOSIGNAL), ==, size);
    while ((got = recv(side->socket, record, size, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
        poll_queue(side);
    EXPECT_MSG(got > 0, "the other side has gone");
}

/* Whether the other side reads or writes this one's buffer. EFA then insists on FI_MR_PROV_KEY. */
static bool is_exposed(const struct side *side)
{
    return side->is_target && !has("send");
}

static struct fi_info *find_efa(const struct side *side)
{
    struct fi_info *hints = hints_for("efa"), *info;

    hints->mode = FI_CONTEXT2;
    for (char **word = words; *word; word++)
        if (strcmp(*word, "no-keys") != 0 || !is_exposed(side))
            change_hints(hints, *word);
    if (!has("local") && !is_efa_direct())
        change_hints(hints, "no-local");
    EXPECT_OK(fi_getinfo(fi_version(), NULL, NULL, 0, has("null") ? NULL : hints, &info));
    EXPECT_TEXT(info->fabric_attr->prov_name, "efa");
    fi_freeinfo(hints);
    return info;
}

static void open_side(struct side *side)
{
    static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
    struct link *link = &side->link;
    char name[NAME_SIZE];

    pthread_mutex_lock(&opening); /* libfabric 1.17 crashes if two threads open its first domains at once. */
    link->info = find_efa(side);
    EXPECT_OK(fi_fabric(link->info->fabric_attr, &link->fabric, NULL));
    EXPECT_OK(fi_domain(link->fabric, link->info, &link->domain, NULL));
    EXPECT_OK(
        fi_cq_open(link->domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_DATA}, &side->queue, NULL));
    EXPECT_OK(fi_av_open(link->domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &side->addresses, NULL));
    EXPECT_OK(fi_endpoint(link->domain, link->info, &side->endpoint, NULL));
    EXPECT_OK(fi_ep_bind(side->endpoint, &side->queue->fid, FI_TRANSMIT | FI_RECV));
    EXPECT_OK(fi_ep_bind(side->endpoint, &side->addresses->fid, 0));
    EXPECT_OK(fi_enable(side->endpoint));
    pthread_mutex_unlock(&opening);
    EXPECT_OK(fi_getname(&side->endpoint->fid, name, &(size_t){sizeof name}));
    trade(side, name, sizeof name);
    EXPECT_THAT(fi_av_insert(side->addresses, name, 1, &side->peer, 0, NULL), ==, 1);
}

static void close_region(struct side *side)
{
    if (side->region)
        must_close(side->region);
    side->region = NULL;
}

static void close_side(struct side *side)
{
    close_region(side);
    EXPECT_OK(fi_close(&side->endpoint->fid));
    EXPECT_OK(fi_close(&side->addresses->fid));
    EXPECT_OK(fi_close(&side->queue->fid));
    close_link(&side->link);
}

static uint64_t rights_of(const struct side *side)
{
    if (side->is_target && (has("send") || has("forbidden")))
        return FI_RECV;
    if (has("read"))
        return side->is_target ? FI_REMOTE_READ : FI_READ;
    if (side->is_target)
        return FI_REMOTE_WRITE;
    return has("write") ? FI_WRITE : FI_SEND;
}

/* Programs on EFA ask for key 0 every time, since the provider ignores it. */
static void open_region(struct side *side, char *buffer, size_t size)
{
    EXPECT_OK(fi_mr_reg(side->link.domain, buffer, size, rights_of(side), 0, 0, 0, &side->region, NULL));
}

static ssize_t try_to_post(struct side *side, struct iovec buffer, struct remote remote, void *context)
{
    void *descriptor = side->region ? fi_mr_desc(side->region) : NULL;
    const struct fi_rma_iov range = {remote.address, buffer.iov_len, remote.key};
    const struct fi_msg_rma message = {&buffer, &descriptor, 1, side->peer, &range, 1, context, 1};

    if (has("send") && side->is_target)
        return fi_recv(side->endpoint, buffer.iov_base, buffer.iov_len, descriptor, side->peer, context);
    if (has("send"))
        return fi_send(side->endpoint, buffer.iov_base, buffer.iov_len, descriptor, side->peer, context);
    if (side->is_target || has("register"))
        return 0;
    if (has("read"))
        return fi_readmsg(side->endpoint, &message, FI_COMPLETION);
    return fi_writemsg(side->endpoint, &message,
                       FI_DELIVERY_COMPLETE | (has("data") ? FI_REMOTE_CQ_DATA : 0));
}

static void take_turn(struct side *side, char *buffer, size_t size, int mark)
{
    const bool is_source = side->is_target == has("read");
    const bool exposes = is_exposed(side);
    const bool completes = !has("register") && (!exposes || has("data"));
    struct fi_context2 context;
    ssize_t result;

    memset(buffer, is_source ? mark : 0, size);
    if (!side->region && (exposes || !has("implicit")))
        open_region(side, buffer, size - (exposes && has("beyond")));

    struct remote remote = {(uintptr_t)buffer, side->region ? fi_mr_key(side->region) : 0};
    if (exposes && has("closed") && mark > 2) /* The first transfers may be emulated with sends. */
        close_region(side);
    side->finished = 0;
    trade(side, &remote, sizeof remote);
    while ((result = try_to_post(side, (struct iovec){buffer, size}, remote, &context)) == -FI_EAGAIN)
        poll_queue(side);
    EXPECT_OK(result);
    while (completes && !side->finished)
        poll_queue(side);
    trade(side, &remote, 1);
    if (!has("register") && !all_bytes_are(buffer, size, mark))
        side->wrong++;
    if (!has("keep"))
        close_region(side);
}

static void *run_side(void *argument)
{
    struct side *side = argument;
    struct buffers buffers = {words[1], has("small") ? 256 * KIB : 2 * MIB};
    const size_t size = is_efa_direct() && has("send") ? LARGEST_DIRECT_SEND : buffers.size;

    open_side(side);
    for (int mark = 1; mark <= MESSAGES; mark++)
        take_turn(side, next_buffer(&buffers), size, mark);
    close_side(side);
    printf("wrong=%d failed=%d\n", side->wrong, side->failed);
    return NULL;
}

int main(int argc, char **argv)
{
    int sockets[2], status = 0;

    EXPECT_MSG(argc >= 3, "usage: exchange OPERATION WAY [WORD]...");
    words = argv + 1;
    need_io_uring();
    EXPECT_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));

    struct side sides[] = {{.socket = sockets[0]}, {.socket = sockets[1], .is_target = true}};
    if (has("threads")) {
        const pthread_t target = spawn_thread(run_side, &sides[1]);
        run_side(&sides[0]);
        join_thread(target);
    } else {
        const bool is_child = fork() == 0;
        close(sockets[!is_child]);
        run_side(&sides[is_child]);
        wait(&status);
    }
    return status || sides[0].wrong || sides[0].failed || sides[1].wrong || sides[1].failed;
}
