/* SRD queue pairs, and posting to them. Keys are checked later, when wire.c carries a request out. */
#include "tests/fakes/efa/internal.h"

struct efa_pair_attr {
    uint64_t mask;
    uint32_t type;
    uint16_t flags;
};

enum { WANTS_UNSOLICITED = 1, NOTICES = 512, RETRY_FOREVER = 7 };

static void describe(struct work *work, size_t count, const struct ibv_sge *list)
{
    work->local.count = count;
    for (size_t i = 0; i < count; i++) {
        work->local.piece[i] = list[i];
        work->length += list[i].length;
    }
}

static struct work *claim(struct pair *pair, struct works *spares, uint64_t id)
{
    struct work *work = works_take(spares);

    if (work)
        *work = (struct work){.home = spares, .result = {.wr_id = id, .qp_num = pair->verbs.qp_base.qp_num}};
    return work;
}

int pair_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad)
{
    struct pair *pair = (struct pair *)qp;
    struct work *work;

    pthread_mutex_lock(&queues_lock);
    for (; request && request->num_sge <= MOST_PIECES; request = request->next) {
        if (!(work = claim(pair, &pair->spare_receives, request->wr_id)))
            break;
        describe(work, request->num_sge, request->sg_list);
        STAILQ_INSERT_TAIL(&pair->receives, work, link);
    }
    pthread_mutex_unlock(&queues_lock);
    if (!request)
        return 0;
    *bad = request;
    return request->num_sge > MOST_PIECES ? EINVAL : ENOMEM;
}

static void stage(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address,
                  uint32_t immediate)
{
    struct pair *pair = (struct pair *)qp;

    pthread_mutex_lock(&queues_lock);
    struct work *work = claim(pair, &pair->spare_sends, qp->wr_id);
    pthread_mutex_unlock(&queues_lock);
    pair->newest = work ? work : &pair->overflow;
    if (!work) {
        pair->staging_error = ENOMEM;
        return;
    }
    work->opcode = opcode;
    work->rkey = rkey;
    work->remote_address = address;
    work->immediate = immediate;
    STAILQ_INSERT_TAIL(&pair->staged, work, link);
}

static void begin(struct ibv_qp_ex *qp)
{
    ((struct pair *)qp)->staging_error = 0;
}

static void stage_send(struct ibv_qp_ex *qp)
{
    stage(qp, IBV_WR_SEND, 0, 0, 0);
}

static void stage_send_with(struct ibv_qp_ex *qp, __be32 data)
{
    stage(qp, IBV_WR_SEND_WITH_IMM, 0, 0, data);
}

static void stage_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t at)
{
    stage(qp, IBV_WR_RDMA_READ, key, at, 0);
}

static void stage_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t at)
{
    stage(qp, IBV_WR_RDMA_WRITE, key, at, 0);
}

static void stage_write_with(struct ibv_qp_ex *qp, uint32_t key, uint64_t at, __be32 data)
{
    stage(qp, IBV_WR_RDMA_WRITE_WITH_IMM, key, at, data);
}

static void set_peer(struct ibv_qp_ex *qp, struct ibv_ah *handle, uint32_t number, uint32_t qkey)
{
    ((struct pair *)qp)->newest->peer = number;
    ((struct pair *)qp)->newest->qkey = qkey;
}

static void set_pieces(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
    if (count > MOST_PIECES)
        ((struct pair *)qp)->staging_error = EINVAL;
    else
        describe(((struct pair *)qp)->newest, count, list);
}

static void set_inline(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *list)
{
    struct pair *pair = (struct pair *)qp;
    struct work *work = pair->newest;

    work->is_inline = true;
    for (size_t i = 0; i < count; i++) {
        if (list[i].length > LARGEST_INLINE - work->length) {
            pair->staging_error = EINVAL;
            return;
        }
        memcpy(work->bytes + work->length, list[i].addr, list[i].length);
        work->length += list[i].length;
    }
}

static int commit(struct ibv_qp_ex *qp)
{
    struct pair *pair = (struct pair *)qp;

    pthread_mutex_lock(&queues_lock);
    STAILQ_CONCAT(pair->staging_error ? &pair->spare_sends : &pair->sends, &pair->staged);
    pthread_mutex_unlock(&queues_lock);
    pthread_cond_signal(&pair->posted);
    return pair->staging_error;
}

/* The older call, which libfabric 1.17 uses for sends. */
int pair_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
    struct ibv_qp_ex *extended = (struct ibv_qp_ex *)qp;
    int error = 0;

    for (; request && !error; request = request->next) {
        struct ibv_data_buf buffers[MOST_PIECES];

        *bad = request;
        if (request->opcode != IBV_WR_SEND || request->num_sge > MOST_PIECES)
            return EINVAL;
        for (int i = 0; i < request->num_sge; i++)
            buffers[i] = (struct ibv_data_buf){(void *)request->sg_list[i].addr, request->sg_list[i].length};
        extended->wr_id = request->wr_id;
        begin(extended);
        stage_send(extended);
        if (request->send_flags & IBV_SEND_INLINE)
            set_inline(extended, request->num_sge, buffers);
        else
            set_pieces(extended, request->num_sge, request->sg_list);
        set_peer(extended, request->wr.ud.ah, request->wr.ud.remote_qpn, request->wr.ud.remote_qkey);
        error = commit(extended);
    }
    return error;
}

static struct work *stock(struct works *list, struct work *pool, unsigned count)
{
    STAILQ_INIT(list);
    for (; count--; pool++)
        STAILQ_INSERT_TAIL(list, pool, link);
    return pool;
}

EXPORT struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
                                         const struct efa_pair_attr *efa)
{
    const size_t sends = attr->cap.max_send_wr, receives = attr->cap.max_recv_wr;
    struct pair *pair = malloc(sizeof *pair + (sends + receives + NOTICES) * sizeof *pair->pool);

    if (!pair)
        return NULL;
    *pair = (struct pair){.verbs = {.qp_base = {.context = context,
                                                .qp_context = attr->qp_context,
                                                .pd = attr->pd,
                                                .send_cq = attr->send_cq,
                                                .recv_cq = attr->recv_cq,
                                                .qp_type = attr->qp_type},
                                    .wr_start = begin,
                                    .wr_complete = commit,
                                    .wr_set_ud_addr = set_peer,
                                    .wr_send = stage_send,
                                    .wr_send_imm = stage_send_with,
                                    .wr_rdma_read = stage_read,
                                    .wr_rdma_write = stage_write,
                                    .wr_rdma_write_imm = stage_write_with,
                                    .wr_set_sge_list = set_pieces,
                                    .wr_set_inline_data_list = set_inline},
                          .retries_forever = true,
                          .takes_unsolicited = efa->flags & WANTS_UNSOLICITED,
                          .posted = PTHREAD_COND_INITIALIZER};
    struct work *rest = stock(&pair->spare_sends, pair->pool, sends);
    rest = stock(&pair->spare_receives, rest, receives);
    stock(&pair->spare_notices, rest, NOTICES);
    STAILQ_INIT(&pair->staged);
    STAILQ_INIT(&pair->sends);
    STAILQ_INIT(&pair->receives);

    const int error = wire_open(pair);
    if (error) {
        free(pair);
        return refuse(error);
    }
    return &pair->verbs.qp_base;
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    pthread_mutex_lock(&queues_lock);
    if (mask & IBV_QP_STATE)
        qp->state = attr->qp_state;
    if (mask & IBV_QP_QKEY)
        ((struct pair *)qp)->qkey = attr->qkey;
    if (mask & IBV_QP_RNR_RETRY)
        ((struct pair *)qp)->retries_forever = attr->rnr_retry == RETRY_FOREVER;
    pthread_mutex_unlock(&queues_lock);
    return 0;
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    return (struct ibv_qp_ex *)qp;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
    wire_close((struct pair *)qp);
    pthread_mutex_lock(&queues_lock);
    completions_drop(qp->send_cq, qp->qp_num);
    completions_drop(qp->recv_cq, qp->qp_num);
    pthread_mutex_unlock(&queues_lock);
    free(qp);
    return 0;
}
