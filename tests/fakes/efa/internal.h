/* What the files of the stand-in EFA device share. */
#ifndef TESTS_FAKES_EFA_INTERNAL_H
#define TESTS_FAKES_EFA_INTERNAL_H

#include "tests/fakes/efa/efa.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define EXPORT __attribute__((visibility("default")))

/* Fails as libibverbs does where it returns an object. */
static inline void *refuse(int error)
{
    errno = error;
    return NULL;
}

enum {
    MOST_REGIONS = 1 << 14,   /* io_uring's limit for one ring */
    LARGEST_REGION = 1 << 30, /* and for one buffer */
    MOST_PAIRS = 1024,
    MOST_PIECES = 3,
    LARGEST_INLINE = 32,
    LARGEST_MESSAGE = 8928,
    CHUNK = 64 << 10, /* what moves between two checks of a key */
    ONLY_HANDLE = 1,  /* one device on one host needs one address handle */
};

/* EFA's vendor errors. */
enum fault {
    NO_FAULT = 0,
    BAD_LOCAL_KEY = 5,
    TOO_LONG = 6,
    BAD_REMOTE_KEY = 7,
    NO_SUCH_PAIR = 9,
    NOT_READY = 10,
    RECEIVE_TOO_SHORT = 11,
    RECEIVE_FAILED = 12,
    PEER_GONE = 13,
};

struct pieces {
    unsigned count;
    struct ibv_sge piece[MOST_PIECES];
};

/* A request, and then its completion. It returns to `home` when that has been polled. */
struct work {
    STAILQ_ENTRY(work) link;
    struct works *home;
    struct ibv_wc result;
    enum ibv_wr_opcode opcode;
    uint32_t peer, qkey, rkey, immediate;
    uint64_t remote_address, length;
    struct pieces local;
    bool is_inline, unsolicited;
    char bytes[LARGEST_INLINE];
};

STAILQ_HEAD(works, work);

struct pair {
    struct ibv_qp_ex verbs;
    struct works spare_sends, spare_receives, spare_notices, sends, receives;
    struct works staged; /* between wr_start and wr_complete, which is the poster's alone */
    struct work *newest, overflow;
    int staging_error, listener;
    uint32_t qkey;
    bool retries_forever, takes_unsolicited, closing;
    pthread_cond_t posted;
    pthread_t requester, responder;
    struct work pool[];
};

static inline struct work *works_take(struct works *list)
{
    struct work *first = STAILQ_FIRST(list);

    if (first)
        STAILQ_REMOVE_HEAD(list, link);
    return first;
}

/* device.c */
EXPORT extern struct efa_counters efa_standin_counters;
extern pthread_mutex_t queues_lock; /* every list of works; never held while data moves */
int device_rights(void);

/* pages.c; the caller holds the regions' lock. Each returns 0 or a negative errno. */
int pages_pin(unsigned slot, void *start, size_t length);
int pages_copy(unsigned slot, uint64_t address, char *bytes, size_t length, bool inward);
void pages_forget(void);

/* regions.c */
bool regions_copy(const struct ibv_pd *pd, const struct pieces *pieces, int rights, uint64_t offset,
                  char *bytes, size_t length);
bool regions_exist(const struct ibv_pd *pd);
void regions_forget(void);

/* completions.c; the caller holds queues_lock. */
void completions_add(struct ibv_cq *cq, struct work *work, enum fault fault);
void completions_drop(struct ibv_cq *cq, uint32_t pair_number);
int completions_arm(struct ibv_cq *cq, int solicited_only);

/* pairs.c */
int pair_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad);
int pair_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);

/* wire.c */
int wire_open(struct pair *pair);
void wire_close(struct pair *pair);

#endif
