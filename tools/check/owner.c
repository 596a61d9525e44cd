#include "tools/check/owner.h"

#include "base/text.h"
#include "tools/check/cases.h"
#include "tools/check/control.h"
#include "tools/check/endpoint.h"
#include "tools/check/moves.h"

#include <fimrc.h>

/* The answer describes this endpoint, but names the peer's host. */
static struct message open_and_meet(const struct settings *settings)
{
    struct message answer = message_answer(OUTCOME_RIGHT, "ready");

    endpoint_open(settings);
    endpoint_describe(&answer);
    text_copy(answer.host, sizeof answer.host, moves_meet_peer().host);
    return answer;
}

/* Returns 0 without fimrc. */
static uint64_t counter(const char *name)
{
    uint64_t value = 0;

    fimrc_counter(name, &value);
    return value;
}

static struct message run_case(const struct check_case *check_case)
{
    const uint64_t requests_before = counter("requests");
    const uint64_t hits_before = counter("hits");
    struct message answer = check_case->run(check_case);

    answer.requests = counter("requests") - requests_before;
    answer.hits = counter("hits") - hits_before;
    return answer;
}

void owner_main(void)
{
    const struct settings settings = control_start();

    control_receive();
    control_send(open_and_meet(&settings));
    for (;;) {
        const struct message request = endpoint_await_message();

        control_send(run_case(&check_cases[request.number]));
    }
}
