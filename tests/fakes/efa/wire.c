/*
 * The engine. Each pair has a thread that carries out its requests and one that answers its peers, so data
 * moves while the program does nothing. A pair's number is the abstract unix socket on which it listens.
 */
#include "tests/fakes/efa/internal.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* One chunk of a request, or its answer. */
struct packet {
    enum ibv_wr_opcode opcode;
    enum fault fault;
    uint32_t source, qkey, immediate, offset, size;
    struct ibv_sge whole; /* the remote range and key; a send has only a length */
    char bytes[CHUNK];
};

static int attach(int endpoint, uint32_t number, __typeof__(bind) *how)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    const char *network = getenv("EFA_STANDIN_NETWORK");
    const int length =
        sprintf(name.sun_path + 1, "efa-standin.%u.%.32s.%u", getuid(), network ? network : "", number);

    return how(endpoint, (struct sockaddr *)&name, offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static bool is_same_user(int link)
{
    struct ucred peer;
    return !getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
           peer.uid == geteuid();
}

static bool put(int link, const struct packet *packet, bool with_bytes)
{
    return send(link, packet, offsetof(struct packet, bytes) + (with_bytes ? packet->size : 0),
                MSG_NOSIGNAL) > 0;
}

static bool get(int link, struct packet *packet)
{
    return recv(link, packet, sizeof *packet, 0) >= (ssize_t)offsetof(struct packet, bytes) &&
           packet->size <= CHUNK;
}

static bool is_send(enum ibv_wr_opcode opcode)
{
    return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
}

/* Completes a receive, for a send or for the last chunk of a write with immediate data. */
static enum fault deliver(struct pair *pair, struct packet *packet)
{
    const struct ibv_qp *qp = &pair->verbs.qp_base;
    const bool message = is_send(packet->opcode), unsolicited = !message && pair->takes_unsolicited;
    enum fault fault = NO_FAULT;

    pthread_mutex_lock(&queues_lock);
    struct work *work = works_take(unsolicited ? &pair->spare_notices : &pair->receives);
    pthread_mutex_unlock(&queues_lock);
    if (!work)
        return NOT_READY;
    if (unsolicited)
        *work = (struct work){.home = &pair->spare_notices, .unsolicited = true, .result.qp_num = qp->qp_num};
    if (message && packet->size > work->length)
        fault = TOO_LONG;
    else if (message &&
             !regions_copy(qp->pd, &work->local, IBV_ACCESS_LOCAL_WRITE, 0, packet->bytes, packet->size))
        fault = BAD_LOCAL_KEY;
    work->result.opcode = message ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    work->result.wc_flags = packet->opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM;
    work->result.imm_data = packet->immediate;
    work->result.byte_len = packet->whole.length;
    work->result.src_qp = packet->source;
    work->result.slid = ONLY_HANDLE;
    pthread_mutex_lock(&queues_lock);
    completions_add(qp->recv_cq, work, fault);
    pthread_mutex_unlock(&queues_lock);
    if (fault == TOO_LONG)
        return RECEIVE_TOO_SHORT;
    return fault ? RECEIVE_FAILED : NO_FAULT;
}

static enum fault answer(struct pair *pair, struct packet *packet)
{
    const struct ibv_qp *qp = &pair->verbs.qp_base;
    const int rights = packet->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;

    pthread_mutex_lock(&queues_lock);
    const bool meant = qp->state >= IBV_QPS_RTR && packet->qkey == pair->qkey;
    pthread_mutex_unlock(&queues_lock);
    if (!meant)
        return NO_SUCH_PAIR;
    if (is_send(packet->opcode))
        return deliver(pair, packet);
    if (!regions_copy(qp->pd, &(struct pieces){1, {packet->whole}}, rights, packet->offset, packet->bytes,
                      packet->size))
        return BAD_REMOTE_KEY;
    if (packet->opcode == IBV_WR_RDMA_WRITE_WITH_IMM && packet->offset + packet->size == packet->whole.length)
        return deliver(pair, packet);
    return NO_FAULT;
}

static void answer_request(struct pair *pair, int link)
{
    struct packet packet;

    while (get(link, &packet)) {
        packet.fault = answer(pair, &packet);
        if (!put(link, &packet, packet.opcode == IBV_WR_RDMA_READ && !packet.fault))
            return;
    }
}

/* Runs until the listener is shut down. */
static void *respond(void *argument)
{
    struct pair *pair = argument;

    for (;;) {
        const int link = accept4(pair->listener, NULL, NULL, SOCK_CLOEXEC);

        if (link < 0 && errno == EINVAL)
            return NULL;
        if (link < 0)
            continue;
        if (is_same_user(link))
            answer_request(pair, link);
        close(link);
    }
}

static enum fault transfer(const struct ibv_qp *qp, const struct work *work, int link)
{
    const bool reads = work->opcode == IBV_WR_RDMA_READ;
    struct packet packet;

    packet.opcode = work->opcode;
    packet.fault = NO_FAULT;
    packet.offset = 0;
    packet.source = qp->qp_num;
    packet.qkey = work->qkey;
    packet.immediate = work->immediate;
    packet.whole = (struct ibv_sge){work->remote_address, work->length, work->rkey};
    do {
        packet.size = work->length - packet.offset < CHUNK ? work->length - packet.offset : CHUNK;
        if (work->is_inline)
            memcpy(packet.bytes, work->bytes, packet.size);
        else if (!reads && !regions_copy(qp->pd, &work->local, 0, packet.offset, packet.bytes, packet.size))
            return BAD_LOCAL_KEY;
        if (!put(link, &packet, !reads) || !get(link, &packet))
            return PEER_GONE;
        if (packet.fault)
            return packet.fault;
        if (reads && !regions_copy(qp->pd, &work->local, IBV_ACCESS_LOCAL_WRITE, packet.offset, packet.bytes,
                                   packet.size))
            return BAD_LOCAL_KEY;
    } while ((packet.offset += packet.size) < work->length);
    return NO_FAULT;
}

static void count_transfer(enum ibv_wr_opcode opcode)
{
    if (is_send(opcode))
        efa_standin_counters.sends++;
    else if (opcode == IBV_WR_RDMA_READ)
        efa_standin_counters.reads++;
    else
        efa_standin_counters.writes++;
}

static enum fault carry_out(const struct ibv_qp *qp, struct work *work)
{
    const bool sends = is_send(work->opcode), reads = work->opcode == IBV_WR_RDMA_READ;

    /* libefa reports a read as a send, and libfabric 1.17 depends on that. */
    work->result.opcode = sends || reads ? IBV_WC_SEND : IBV_WC_RDMA_WRITE;
    if (work->length > (sends ? LARGEST_MESSAGE : LARGEST_REGION))
        return TOO_LONG;

    const int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    const bool reached = attach(link, work->peer, connect) == 0 && is_same_user(link);
    const enum fault fault = reached ? transfer(qp, work, link) : NO_SUCH_PAIR;
    close(link);
    if (!fault)
        count_transfer(work->opcode);
    return fault;
}

/*
 * A device starts on a request at once, and programs rely on that when they inject a message and then close
 * the endpoint. This thread may lag far behind, so it finishes what has been posted before it ends.
 */
static void *request(void *argument)
{
    struct pair *pair = argument;

    pthread_mutex_lock(&queues_lock);
    while (!pair->closing || !STAILQ_EMPTY(&pair->sends)) {
        struct work *work = works_take(&pair->sends);
        if (!work) {
            pthread_cond_wait(&pair->posted, &queues_lock);
            continue;
        }
        pthread_mutex_unlock(&queues_lock);
        const enum fault fault = carry_out(&pair->verbs.qp_base, work);
        if (fault == NOT_READY)
            usleep(100);
        pthread_mutex_lock(&queues_lock);
        if (fault == NOT_READY && pair->retries_forever && !pair->closing)
            STAILQ_INSERT_TAIL(&pair->sends, work, link); /* SRD promises no order */
        else
            completions_add(pair->verbs.qp_base.send_cq, work, fault);
    }
    pthread_mutex_unlock(&queues_lock);
    return NULL;
}

static void stop_responder(struct pair *pair)
{
    shutdown(pair->listener, SHUT_RDWR);
    pthread_join(pair->responder, NULL);
}

static int listen_on_a_free_number(struct pair *pair)
{
    for (uint32_t number = 1; number < MOST_PAIRS; number++) {
        if (attach(pair->listener, number, bind) == 0) {
            pair->verbs.qp_base.qp_num = number;
            return listen(pair->listener, MOST_PAIRS) == 0 ? 0 : errno;
        }
    }

    return ENOMEM;
}

/* The threads block every signal, since a device takes none. */
static int start_threads(struct pair *pair)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&pair->responder, NULL, respond, pair);
    if (!error) {
        error = pthread_create(&pair->requester, NULL, request, pair);
        if (error)
            stop_responder(pair);
    }

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int wire_open(struct pair *pair)
{
    pair->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (pair->listener < 0)
        return errno;

    int error = listen_on_a_free_number(pair);
    if (!error)
        error = start_threads(pair);
    if (error)
        close(pair->listener);
    return error;
}

void wire_close(struct pair *pair)
{
    pthread_mutex_lock(&queues_lock);
    pair->closing = true;
    pthread_mutex_unlock(&queues_lock);
    pthread_cond_signal(&pair->posted);
    pthread_join(pair->requester, NULL);
    stop_responder(pair);
    close(pair->listener);
}
