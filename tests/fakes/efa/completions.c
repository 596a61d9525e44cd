/* Completion queues, which are lists of finished works and so never overflow, and their channels. */
#include "tests/fakes/efa/internal.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct queue {
    struct ibv_cq_ex verbs;
    struct efa_readers {
        uint64_t mask;
        int (*source_gid)(struct efa_readers *, union ibv_gid *);
        bool (*unsolicited)(struct efa_readers *);
    } efa;
    struct works finished;
    struct work current;
    bool armed;
};

struct channel {
    struct ibv_comp_channel verbs;
    struct ibv_cq *queue; /* libfabric gives each queue a channel of its own */
};

static enum ibv_wc_status status_of(enum fault fault)
{
    static const enum ibv_wc_status statuses[] = {
        [NO_FAULT] = IBV_WC_SUCCESS,
        [BAD_LOCAL_KEY] = IBV_WC_LOC_PROT_ERR,
        [TOO_LONG] = IBV_WC_LOC_LEN_ERR,
        [BAD_REMOTE_KEY] = IBV_WC_REM_ACCESS_ERR,
        [NO_SUCH_PAIR] = IBV_WC_REM_INV_RD_REQ_ERR,
        [NOT_READY] = IBV_WC_RNR_RETRY_EXC_ERR,
        [RECEIVE_TOO_SHORT] = IBV_WC_REM_INV_REQ_ERR,
        [RECEIVE_FAILED] = IBV_WC_BAD_RESP_ERR,
        [PEER_GONE] = IBV_WC_RESP_TIMEOUT_ERR,
    };
    return statuses[fault];
}

void completions_add(struct ibv_cq *cq, struct work *work, enum fault fault)
{
    struct queue *queue = (struct queue *)cq;

    work->result.status = status_of(fault);
    work->result.vendor_err = fault;
    STAILQ_INSERT_TAIL(&queue->finished, work, link);
    if (queue->armed && cq->channel)
        eventfd_write(cq->channel->fd, 1);
    queue->armed = false;
}

void completions_drop(struct ibv_cq *cq, uint32_t pair_number)
{
    struct works *finished = &((struct queue *)cq)->finished, kept = STAILQ_HEAD_INITIALIZER(kept);

    for (struct work *work; (work = works_take(finished));)
        if (work->result.qp_num != pair_number)
            STAILQ_INSERT_TAIL(&kept, work, link);
    STAILQ_CONCAT(finished, &kept);
}

int completions_arm(struct ibv_cq *cq, int solicited_only)
{
    pthread_mutex_lock(&queues_lock);
    ((struct queue *)cq)->armed = true;
    pthread_mutex_unlock(&queues_lock);
    return 0;
}

static int next_poll(struct ibv_cq_ex *cq)
{
    struct queue *queue = (struct queue *)cq;

    pthread_mutex_lock(&queues_lock);
    struct work *work = works_take(&queue->finished);
    if (work) {
        queue->current = *work;
        cq->wr_id = work->result.wr_id;
        cq->status = work->result.status;
        STAILQ_INSERT_HEAD(work->home, work, link);
    }
    pthread_mutex_unlock(&queues_lock);
    return work ? 0 : ENOENT;
}

/* The device's threads need the processor that a polling program would keep. */
static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    const int result = next_poll(cq);

    if (result)
        sched_yield();
    return result;
}

#define READER(type, field)                                                                                  \
    static type read_##field(struct ibv_cq_ex *cq)                                                           \
    {                                                                                                        \
        return ((struct queue *)cq)->current.result.field;                                                   \
    }
READER(enum ibv_wc_opcode, opcode);
READER(uint32_t, vendor_err);
READER(uint32_t, byte_len);
READER(__be32, imm_data);
READER(uint32_t, qp_num);
READER(uint32_t, src_qp);
READER(unsigned, wc_flags);
READER(uint32_t, slid);

static void end_poll(struct ibv_cq_ex *cq)
{
}

static int no_source_gid(struct efa_readers *efa, union ibv_gid *gid)
{
    return -ENOENT;
}

static bool is_unsolicited(struct efa_readers *efa)
{
    return ((struct queue *)((char *)efa - offsetof(struct queue, efa)))->current.unsolicited;
}

EXPORT struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    struct queue *queue = malloc(sizeof *queue);

    if (!queue)
        return NULL;
    *queue = (struct queue){.verbs = {.context = context,
                                      .channel = attr->channel,
                                      .cq_context = attr->cq_context,
                                      .cqe = attr->cqe,
                                      .start_poll = start_poll,
                                      .next_poll = next_poll,
                                      .end_poll = end_poll,
                                      .read_opcode = read_opcode,
                                      .read_vendor_err = read_vendor_err,
                                      .read_src_qp = read_src_qp,
                                      .read_imm_data = read_imm_data,
                                      .read_qp_num = read_qp_num,
                                      .read_byte_len = read_byte_len,
                                      .read_wc_flags = read_wc_flags,
                                      .read_slid = read_slid},
                            .efa = {0, no_source_gid, is_unsolicited}};
    STAILQ_INIT(&queue->finished);
    if (attr->channel)
        ((struct channel *)attr->channel)->queue = ibv_cq_ex_to_cq(&queue->verbs);
    return &queue->verbs;
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct channel *channel = calloc(1, sizeof *channel);

    if (!channel || (channel->verbs.fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) < 0) {
        free(channel);
        return NULL;
    }
    channel->verbs.context = context;
    return &channel->verbs;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user)
{
    if (eventfd_read(channel->fd, &(eventfd_t){0}))
        return -1;
    *cq = ((struct channel *)channel)->queue;
    *user = (*cq)->cq_context;
    return 0;
}

EXPORT struct efa_readers *efadv_cq_from_ibv_cq_ex(struct queue *queue)
{
    return &queue->efa;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
}

EXPORT int ibv_destroy_cq(struct ibv_cq *cq)
{
    free(cq);
    return 0;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *it)
{
    close(it->fd);
    free(it);
    return 0;
}
