#include "tests/programs/support/ibverbs.h"

#include <sched.h>
#include <string.h>

enum { PORT = 1, IPV4_GID = 1 };

struct ibv_pd *open_protection_domain(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    if (!devices || !*devices || strcmp(ibv_get_device_name(*devices), "rxe0") != 0)
        skip_program("there is no soft-RoCE device here");
    struct ibv_context *context = ibv_open_device(*devices);
    struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
    ibv_free_device_list(devices);
    EXPECT(pd);
    return pd;
}

static void connect_to(struct ibv_qp *own, const struct ibv_qp *peer)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = PORT,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer->qp_num,
        .ah_attr = {.is_global = 1, .port_num = PORT, .grh = {.sgid_index = IPV4_GID, .hop_limit = 1}},
        .timeout = 18,
        .retry_cnt = 7};

    EXPECT_OK(ibv_query_gid(own->context, PORT, IPV4_GID, &attr.ah_attr.grh.dgid));
    EXPECT_OK(
        ibv_modify_qp(own, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    EXPECT_OK(ibv_modify_qp(own, &attr,
                            IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    EXPECT_OK(ibv_modify_qp(own, &attr,
                            IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

struct loopback open_loopback(struct ibv_pd *pd)
{
    struct ibv_cq *completions = ibv_create_cq(pd->context, 8, NULL, NULL, 0);
    struct ibv_qp_init_attr attr = {
        .send_cq = completions, .recv_cq = completions, .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC};

    EXPECT(completions);
    struct loopback loopback = {pd, completions, ibv_create_qp(pd, &attr), ibv_create_qp(pd, &attr)};
    EXPECT(loopback.initiator && loopback.target);
    connect_to(loopback.initiator, loopback.target);
    connect_to(loopback.target, loopback.initiator);
    return loopback;
}

bool post_and_await(struct loopback *loopback, struct ibv_send_wr request)
{
    struct ibv_send_wr *refused;
    struct ibv_wc completion;
    int count;

    request.send_flags = IBV_SEND_SIGNALED;
    EXPECT_OK(ibv_post_send(loopback->initiator, &request, &refused));
    while (!(count = ibv_poll_cq(loopback->completions, 1, &completion)))
        sched_yield();
    return count == 1 && completion.status == IBV_WC_SUCCESS;
}

bool rdma_write(struct loopback *loopback, const struct ibv_mr *from, uint64_t to, uint32_t key)
{
    struct ibv_sge source = {(uintptr_t)from->addr, from->length, from->lkey};

    return post_and_await(
        loopback, (struct ibv_send_wr){
                      .sg_list = &source, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = {to, key}});
}
