/* The one device: how it is found, what it says of itself, and its report at exit. */
#include "tests/fakes/efa/internal.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

/* libefa's records are spelled out in these files, since older headers lack their later fields. */
struct efa_limits {
    uint64_t mask;
    uint32_t sends, receives;
    uint16_t send_pieces, receive_pieces, inline_bytes, unused;
    uint32_t abilities, largest_transfer;
};

struct efa_handle {
    uint64_t mask;
    uint16_t number;
};

enum { CAN_READ = 1, CAN_LIMIT_RETRIES = 2, CAN_WRITE = 8, CAN_TAKE_UNSOLICITED = 16 };
enum { NO_RDMA, READS, READS_AND_WRITES }; /* the generation, and the last digit of its part number */

struct efa_counters efa_standin_counters;
pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;

static struct ibv_device device = {.node_type = IBV_NODE_UNSPECIFIED,
                                   .transport_type = IBV_TRANSPORT_UNSPECIFIED,
                                   .name = "efa_0",
                                   .dev_name = "uverbs0"};
static const union ibv_gid gid = {.raw = {0xfe, 0x80, [14] = 0x0e, 0xfa}};
static int generation = READS_AND_WRITES;

/* A child shares its parent's ring, so it must start again. */
static void forget_parent(void)
{
    queues_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(&efa_standin_counters, 0, sizeof efa_standin_counters);
    regions_forget();
}

/* libfabric wants the driver and PCI address from sysfs. The build leaves a tree beside the library. */
__attribute__((constructor)) static void start(void)
{
    const char *rdma = getenv("EFA_STANDIN_RDMA");
    char library[PATH_MAX], tree[IBV_SYSFS_PATH_MAX / 2 + 64];
    Dl_info self;

    if (rdma && strcmp(rdma, "none") == 0)
        generation = NO_RDMA;
    if (rdma && strcmp(rdma, "read") == 0)
        generation = READS;
    if (dladdr(&device, &self) && realpath(self.dli_fname, library) &&
        snprintf(tree, sizeof tree, "%s/sysfs", dirname(library)) < (int)sizeof tree) {
        snprintf(device.ibdev_path, sizeof device.ibdev_path, "%s/class/infiniband/efa_0", tree);
        setenv("SYSFS_PATH", tree, 1);
    }
    pthread_atfork(NULL, NULL, forget_parent);
}

__attribute__((destructor)) static void report(void)
{
    const char *path = getenv("EFA_STANDIN_COUNTS");
    FILE *file = path && efa_standin_counters.pins ? fopen(path, "a") : NULL;

    if (file) {
        fprintf(file, "%ld\n", efa_standin_counters.pins);
        fclose(file);
    }
}

int device_rights(void)
{
    int rights = IBV_ACCESS_LOCAL_WRITE;

    if (generation >= READS)
        rights |= IBV_ACCESS_REMOTE_READ;
    if (generation >= READS_AND_WRITES)
        rights |= IBV_ACCESS_REMOTE_WRITE;
    return rights;
}

EXPORT struct ibv_device **(ibv_get_device_list)(int *count)
{
    static struct ibv_device *list[] = {&device, NULL};

    if (count)
        *count = 1;
    return list;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *which)
{
    struct ibv_context *context = malloc(sizeof *context);

    if (context)
        *context = (struct ibv_context){.device = which,
                                        .ops = {.post_send = pair_post_send,
                                                .post_recv = pair_post_receive,
                                                .req_notify_cq = completions_arm},
                                        .cmd_fd = -1,
                                        .async_fd = -1,
                                        .num_comp_vectors = 2};
    return context;
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    *attr = (struct ibv_device_attr){.fw_ver = "stand-in",
                                     .vendor_id = 0x1d0f,
                                     .vendor_part_id = 0xefa0 + generation,
                                     .max_mr = MOST_REGIONS,
                                     .max_mr_size = LARGEST_REGION,
                                     .max_qp = MOST_PAIRS,
                                     .max_sge_rd = 1,
                                     .max_cq = 2 * MOST_PAIRS,
                                     .phys_port_cnt = 1};
    return 0;
}

EXPORT int efadv_query_device(struct ibv_context *context, struct efa_limits *limits, uint32_t size)
{
    static const uint32_t abilities[] = {0, CAN_READ, CAN_READ | CAN_WRITE | CAN_TAKE_UNSOLICITED};

    if (size < sizeof *limits)
        return EINVAL;
    *limits = (struct efa_limits){.sends = 512,
                                  .receives = 512 * MOST_PIECES,
                                  .send_pieces = 2,
                                  .receive_pieces = MOST_PIECES,
                                  .inline_bytes = LARGEST_INLINE,
                                  .abilities = abilities[generation] | CAN_LIMIT_RETRIES,
                                  .largest_transfer = generation ? LARGEST_REGION : 0};
    return 0;
}

/* The caller has cleared the record, which may be shorter than ours. */
EXPORT int(ibv_query_port)(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *record)
{
    struct ibv_port_attr *attr = (struct ibv_port_attr *)record;

    attr->state = IBV_PORT_ACTIVE;
    attr->max_mtu = attr->active_mtu = IBV_MTU_4096;
    attr->max_msg_sz = LARGEST_MESSAGE;
    attr->gid_tbl_len = 1;
    return port == 1 ? 0 : EINVAL;
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *answer)
{
    *answer = gid;
    return 0;
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = calloc(1, sizeof *pd);

    if (pd)
        pd->context = context;
    return pd;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
    if (regions_exist(pd))
        return EBUSY;
    free(pd);
    return 0;
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    if (memcmp(&attr->grh.dgid, &gid, sizeof gid) != 0)
        return refuse(EINVAL);

    struct ibv_ah *handle = malloc(sizeof *handle);
    if (handle)
        *handle = (struct ibv_ah){pd->context, pd, ONLY_HANDLE};
    return handle;
}

EXPORT int efadv_query_ah(struct ibv_ah *ah, struct efa_handle *out)
{
    out->number = ah->handle;
    return 0;
}

EXPORT int ibv_destroy_ah(struct ibv_ah *handle)
{
    free(handle);
    return 0;
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
    free(context);
    return 0;
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *which)
{
    return 0;
}

EXPORT int ibv_get_device_index(struct ibv_device *which)
{
    return -1;
}

EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

/* Refused here, since the real libraries would take our objects for theirs. */
EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *user,
                                    struct ibv_comp_channel *channel, int vector)
{
    return refuse(EOPNOTSUPP);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    return refuse(EOPNOTSUPP);
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                        int fd, int rights)
{
    return refuse(EOPNOTSUPP);
}

EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
    return 0;
}

EXPORT int efadv_query_mr(void)
{
    return EOPNOTSUPP;
}

EXPORT int efadv_query_qp_wqs(void)
{
    return EOPNOTSUPP;
}

/* This refusal keeps libfabric off its direct data path. */
EXPORT int efadv_query_cq(void)
{
    return EOPNOTSUPP;
}
