#include "tools/check/endpoint.h"

#include "base/clock.h"
#include "base/integer.h"
#include "base/text.h"
#include "shim/config/quantity.h"
#include "tools/check/control.h"
#include "tools/check/offer.h"
#include "tools/check/pattern.h"
#include "tools/libfabric.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <unistd.h>

/* Some providers never complete a transfer with a dead key. One with a live key takes far less than this. */
#define LATE_WAIT_NS (3 * SECOND)

enum { CHOSEN_KEY = 1, UNUSED_TAG = 1 };

static struct {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *cq;
    struct fid_av *av;
    struct fid_ep *ep;
    fi_addr_t other;
    uint64_t wait_ns;

    /* One operation is in flight at a time. */
    struct fi_context2 context;
    int result; /* It is -FI_EINPROGRESS until the operation completes. */
} self;

static void must(int64_t result, const char *call)
{
    if (result < 0)
        control_give_up("%s on %s: %s", call, self.info->domain_attr->name,
                        FABRIC(fi_strerror)((int)-result));
}

void endpoint_open(const struct settings *settings)
{
    struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_CONTEXT};
    struct fi_av_attr av_attr = {.type = FI_AV_TABLE};

    self.wait_ns = settings->timeout_ns / 2;
    self.info = offer_choose(settings);
    must(FABRIC(fi_fabric)(self.info->fabric_attr, &self.fabric, NULL), "fi_fabric");
    must(fi_domain(self.fabric, self.info, &self.domain, NULL), "fi_domain");
    must(fi_cq_open(self.domain, &cq_attr, &self.cq, NULL), "fi_cq_open");
    must(fi_av_open(self.domain, &av_attr, &self.av, NULL), "fi_av_open");
    must(fi_endpoint(self.domain, self.info, &self.ep, NULL), "fi_endpoint");
    must(fi_ep_bind(self.ep, &self.cq->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    must(fi_ep_bind(self.ep, &self.av->fid, 0), "fi_ep_bind");
    must(fi_enable(self.ep), "fi_enable");
}

void endpoint_close(void)
{
    must(fi_close(&self.ep->fid), "closing the endpoint");
    must(fi_close(&self.av->fid), "closing the address vector");
    must(fi_close(&self.cq->fid), "closing the completion queue");
    self.cq = NULL;
    must(fi_close(&self.domain->fid), "closing the domain");
    must(fi_close(&self.fabric->fid), "closing the fabric");
}

void endpoint_describe(struct message *message)
{
    size_t size = sizeof message->endpoint_name - 1;

    must(fi_getname(&self.ep->fid, message->endpoint_name, &size), "fi_getname");
    text_copy(message->provider, sizeof message->provider, self.info->fabric_attr->prov_name);
    text_copy(message->domain, sizeof message->domain, self.info->domain_attr->name);
    gethostname(message->host, sizeof message->host - 1);
    message->libfabric_version = FABRIC(fi_version)();
}

void endpoint_meet(const struct message *message)
{
    if (fi_av_insert(self.av, message->endpoint_name, 1, &self.other, 0, NULL) != 1)
        control_give_up("%s cannot address the endpoint on %s", self.info->domain_attr->name, message->host);
}

static void progress(void)
{
    /* A later libfabric's entry is longer than the one that these headers declare. */
    struct fi_cq_err_entry entries[2] = {0};
    const ssize_t count = self.cq ? fi_cq_read(self.cq, entries, 1) : 0;
    const bool failed = count == -FI_EAVAIL && fi_cq_readerr(self.cq, entries, 0) == 1;

    if ((count == 1 || failed) && entries[0].op_context == &self.context)
        self.result = failed ? -entries[0].err : 0;
}

struct message endpoint_await_message(void)
{
    do
        progress();
    while (!control_ready());
    return control_receive();
}

struct fid_mr *region_open(void *buffer, size_t size, uint64_t access)
{
    struct fid_mr *region;

    must(fi_mr_reg(self.domain, buffer, size, access, 0, CHOSEN_KEY, 0, &region, NULL), "fi_mr_reg");
    if (self.info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
        must(fi_mr_bind(region, &self.ep->fid, 0), "fi_mr_bind");
        must(fi_mr_enable(region), "fi_mr_enable");
    }
    return region;
}

void region_close(struct fid_mr *region)
{
    must(fi_close(&region->fid), "closing a region");
}

struct target region_target(struct fid_mr *region, const void *buffer)
{
    const bool by_address = self.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;

    return (struct target){.address = by_address ? (uintptr_t)buffer : 0, .key = fi_mr_key(region)};
}

/* Returns false once the deadline has passed. */
static bool keep_waiting(uint64_t deadline_ns)
{
    control_ready();
    progress();
    return clock_ns() < deadline_ns;
}

static int await_completion(uint64_t deadline_ns)
{
    while (self.result == -FI_EINPROGRESS)
        if (!keep_waiting(deadline_ns))
            return -FI_ETIMEDOUT;
    return self.result;
}

static int post(const struct transfer *transfer)
{
    const struct iovec local = {transfer->buffer, TRANSFER_BYTES};
    const struct fi_rma_iov remote = {transfer->target.address, TRANSFER_BYTES, transfer->target.key};
    void *descriptor = fi_mr_desc(transfer->region);
    const struct fi_msg_rma message = {
        .msg_iov = &local,
        .desc = &descriptor,
        .iov_count = 1,
        .addr = self.other,
        .rma_iov = &remote,
        .rma_iov_count = 1,
        .context = &self.context,
    };

    self.result = -FI_EINPROGRESS;
    if (transfer->operation == OPERATION_READ)
        return (int)fi_readmsg(self.ep, &message, FI_COMPLETION);
    return (int)fi_writemsg(self.ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

void endpoint_transfer(const struct transfer *transfer)
{
    const char *name = transfer->operation == OPERATION_READ ? "an RMA read" : "an RMA write";
    const uint64_t wait_ns = transfer->may_fail ? min_u64(LATE_WAIT_NS, self.wait_ns) : self.wait_ns;
    const uint64_t deadline_ns = clock_ns() + wait_ns;
    int result;

    do
        result = post(transfer);
    while (result == -FI_EAGAIN && keep_waiting(deadline_ns));
    if (result == 0)
        result = await_completion(deadline_ns);
    if (transfer->may_fail)
        return;
    if (result == -FI_EAGAIN || result == -FI_ETIMEDOUT)
        control_give_up("%s on %s did not complete within %s", name, self.info->domain_attr->name,
                        time_words(wait_ns).s);
    must(result, name);
}

void endpoint_cancel_a_receive(void)
{
    self.result = -FI_EINPROGRESS;
    must(fi_trecv(self.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, UNUSED_TAG, 0, &self.context), "fi_trecv");
    must(fi_cancel(&self.ep->fid, &self.context), "fi_cancel");
    if (await_completion(clock_ns() + self.wait_ns) != -FI_ECANCELED)
        control_give_up("the provider did not confirm a cancel");
}
