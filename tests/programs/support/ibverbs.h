/* Two libibverbs queue pairs on one protection domain, connected to each other in the emulated machine. */
#ifndef TESTS_PROGRAMS_SUPPORT_IBVERBS_H
#define TESTS_PROGRAMS_SUPPORT_IBVERBS_H

#include "tests/programs/support/support.h"

#include <infiniband/verbs.h>

struct loopback {
    struct ibv_pd *pd;
    struct ibv_cq *completions;
    struct ibv_qp *initiator, *target;
};

/* Opens the soft-RoCE device anew. Skips the program where there is none. */
struct ibv_pd *open_protection_domain(void);
struct loopback open_loopback(struct ibv_pd *pd);
/* Posts one request on the initiator and says whether it succeeded. A failure breaks the loopback. */
bool post_and_await(struct loopback *loopback, struct ibv_send_wr request);
bool rdma_write(struct loopback *loopback, const struct ibv_mr *from, uint64_t to, uint32_t key);

#endif
