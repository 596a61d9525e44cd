#include "tools/check/moves.h"

#include "tools/check/control.h"
#include "tools/check/endpoint.h"
#include "tools/check/pattern.h"

static const uint64_t rights[] = {
    [OWNER_WRITES] = FI_WRITE,
    [OWNER_READS] = FI_READ,
    [PEER_READS] = FI_REMOTE_READ,
    [PEER_WRITES] = FI_REMOTE_WRITE,
};

static struct target peers_buffer;
static uint64_t last_pattern;

static struct message ask_peer(struct message request)
{
    control_send(request);

    const struct message answer = endpoint_await_message();
    if (answer.outcome == OUTCOME_BROKEN)
        control_give_up("the peer: %s", answer.text);
    return answer;
}

/* Returns whether the peer has the pattern afterwards. */
static bool tell_peer(enum request what, uint64_t pattern, struct target target, bool late)
{
    struct message request = message_request(what);

    request.pattern = pattern;
    request.target = target;
    request.late = late;
    return ask_peer(request).outcome == OUTCOME_RIGHT;
}

struct message moves_meet_peer(void)
{
    struct message request = message_request(REQUEST_MEET);

    endpoint_describe(&request);

    const struct message peer = ask_peer(request);
    endpoint_meet(&peer);
    peers_buffer = peer.target;
    return peer;
}

static void transfer(enum operation operation, void *buffer, struct fid_mr *region)
{
    endpoint_transfer(&(struct transfer){
        .operation = operation, .buffer = buffer, .region = region, .target = peers_buffer});
}

bool move(void *buffer, enum direction direction)
{
    const uint64_t ours = ++last_pattern;
    const uint64_t theirs = ++last_pattern;
    bool arrived = false;

    pattern_fill(buffer, ours);

    struct fid_mr *region = region_open(buffer, TRANSFER_BYTES, rights[direction]);
    const struct target target = region_target(region, buffer);
    switch (direction) {
    case OWNER_WRITES:
        transfer(OPERATION_WRITE, buffer, region);
        arrived = tell_peer(REQUEST_COMPARE, ours, target, false);
        break;
    case OWNER_READS:
        tell_peer(REQUEST_FILL, theirs, target, false);
        transfer(OPERATION_READ, buffer, region);
        arrived = pattern_matches(buffer, theirs);
        break;
    case PEER_READS:
        arrived = tell_peer(REQUEST_READ, ours, target, false);
        break;
    case PEER_WRITES:
        tell_peer(REQUEST_WRITE, theirs, target, false);
        arrived = pattern_matches(buffer, theirs);
        break;
    }
    region_close(region);
    return arrived;
}

bool move_late(void *buffer, enum direction direction)
{
    struct fid_mr *region = region_open(buffer, TRANSFER_BYTES, rights[direction]);
    const struct target target = region_target(region, buffer);
    const uint64_t next_request = ++last_pattern;

    endpoint_cancel_a_receive();
    region_close(region);
    pattern_fill(buffer, next_request);
    if (direction == PEER_READS)
        return tell_peer(REQUEST_READ, next_request, target, true);
    tell_peer(REQUEST_WRITE, ++last_pattern, target, true);
    return !pattern_matches(buffer, next_request);
}
