#include "tools/check/far_end.h"

#include "base/clock.h"
#include "shim/config/quantity.h"

/* The other host may have to stop one worker and start another before it speaks. */
static uint64_t patience_ns(const struct far_end *far_end)
{
    return 2 * far_end->settings->timeout_ns;
}

/* Each owner gets a new peer, since a dead key may have broken the last one's endpoint. */
static struct message ask_here(struct far_end *far_end, const struct message *request)
{
    if (request->request == REQUEST_MEET) {
        worker_stop(&far_end->peer);
        worker_start(&far_end->peer, WORKER_PEER, far_end->settings, NULL);
    }
    return worker_ask(&far_end->peer, request);
}

static bool receive(struct far_end *far_end, const struct channel *channel, struct message *message)
{
    far_end->loss = channel->receive(message, clock_ns() + patience_ns(far_end));
    return far_end->loss == ARRIVAL_OK;
}

struct message far_end_ask(struct far_end *far_end, const struct message *request)
{
    struct message answer;

    if (!far_end->channel)
        return ask_here(far_end, request);
    if (far_end->loss == ARRIVAL_OK) {
        far_end->channel->send(request);
        if (receive(far_end, far_end->channel, &answer))
            return answer;
    }
    return message_answer(OUTCOME_BROKEN, "its host was lost");
}

void far_end_finish(struct far_end *far_end, int status)
{
    struct message request = message_request(REQUEST_FINISH);

    worker_stop(&far_end->peer);
    if (!far_end->channel)
        return;
    request.number = (uint32_t)status;
    far_end_ask(far_end, &request);
    far_end->channel->close();
}

void far_end_explain_loss(const struct far_end *far_end, struct text *why)
{
    if (far_end->loss == ARRIVAL_TIMED_OUT)
        text_add(why, "the other host has been silent for %s", time_words(patience_ns(far_end)).s);
    else if (far_end->loss == ARRIVAL_CLOSED)
        text_add(why, "the other host closed the connection");
    else
        text_add(why, "what the other host sent is not from this version of fimrc check");
}

int far_end_serve(const struct channel *channel, const struct settings *settings, struct text *why)
{
    struct far_end here = {.settings = settings};
    struct message request;

    while (receive(&here, channel, &request) && request.request != REQUEST_FINISH) {
        const struct message answer = ask_here(&here, &request);

        channel->send(&answer);
    }
    worker_stop(&here.peer);
    if (here.loss != ARRIVAL_OK) {
        channel->close();
        far_end_explain_loss(&here, why);
        return -1;
    }

    const struct message farewell = message_answer(OUTCOME_RIGHT, "finished");
    channel->send(&farewell);
    channel->close();
    return (int)(request.number & UINT8_MAX);
}
