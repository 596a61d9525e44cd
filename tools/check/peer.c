#include "tools/check/peer.h"

#include "base/text.h"
#include "tools/check/control.h"
#include "tools/check/endpoint.h"
#include "tools/check/pattern.h"

enum { BLANK_PATTERN = 0 };

static uint64_t buffer[TRANSFER_BYTES / sizeof(uint64_t)];
static struct fid_mr *region;

static struct message meet(struct settings settings, const struct message *request)
{
    struct message answer = message_answer(OUTCOME_RIGHT, "ready");

    text_copy(settings.provider, sizeof settings.provider, request->provider);
    endpoint_open(&settings);
    endpoint_meet(request);
    pattern_fill(buffer, BLANK_PATTERN);
    region = region_open(buffer, sizeof buffer, FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
    answer.target = region_target(region, buffer);
    endpoint_describe(&answer);
    return answer;
}

static void transfer(enum operation operation, const struct message *request)
{
    endpoint_transfer(&(struct transfer){
        .operation = operation,
        .buffer = buffer,
        .region = region,
        .target = request->target,
        .may_fail = request->late,
    });
}

static struct message serve(const struct message *request)
{
    if (request->request == REQUEST_FILL || request->request == REQUEST_WRITE)
        pattern_fill(buffer, request->pattern);
    if (request->request == REQUEST_WRITE)
        transfer(OPERATION_WRITE, request);
    if (request->request == REQUEST_READ)
        transfer(OPERATION_READ, request);
    if (pattern_matches(buffer, request->pattern))
        return message_answer(OUTCOME_RIGHT, "the peer has the pattern");
    return message_answer(OUTCOME_WRONG, "the peer has other data");
}

void peer_main(void)
{
    const struct settings settings = control_start();
    struct message request = control_receive();

    control_send(meet(settings, &request));
    for (;;) {
        request = endpoint_await_message();
        control_send(serve(&request));
    }
}
