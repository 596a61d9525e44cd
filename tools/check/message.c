#include "tools/check/message.h"

#include "base/clock.h"
#include "base/text.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

/* Raise the number when the meaning or the layout of a message changes. */
#define PROTOCOL "fimrc check 1"

struct message message_request(enum request request)
{
    return (struct message){.protocol = PROTOCOL, .request = request};
}

struct message message_answer(enum outcome outcome, const char *format, ...)
{
    struct message answer = {.protocol = PROTOCOL, .outcome = outcome};
    struct text text = text_over(answer.text, sizeof answer.text, ESCAPE_NONE);
    va_list arguments;

    va_start(arguments, format);
    text_add_list(&text, format, &arguments);
    va_end(arguments);
    return answer;
}

enum arrival message_accept(struct message *message)
{
    if (memcmp(message->protocol, PROTOCOL, sizeof PROTOCOL) != 0)
        return ARRIVAL_FOREIGN;
    if (message->request > REQUEST_FINISH || message->outcome > OUTCOME_MOOT)
        return ARRIVAL_FOREIGN;
    message->endpoint_name[ENDPOINT_NAME_BYTES - 1] = 0;
    message->provider[NAME_BYTES - 1] = '\0';
    message->domain[NAME_BYTES - 1] = '\0';
    message->host[NAME_BYTES - 1] = '\0';
    message->text[TEXT_BYTES - 1] = '\0';
    return ARRIVAL_OK;
}

bool socket_await(int fd, short events, uint64_t deadline_ns)
{
    struct pollfd watched = {.fd = fd, .events = events};

    for (uint64_t now_ns = clock_ns(); now_ns < deadline_ns; now_ns = clock_ns()) {
        const uint64_t left_ns = deadline_ns - now_ns;
        const struct timespec left = {(time_t)(left_ns / SECOND), (long)(left_ns % SECOND)};

        if (ppoll(&watched, 1, &left, NULL) > 0)
            return true;
    }
    return false;
}

void message_send(int fd, const struct message *message)
{
    send(fd, message, sizeof *message, MSG_NOSIGNAL);
}

enum arrival message_receive(int fd, struct message *message, uint64_t deadline_ns)
{
    for (size_t received = 0; received < sizeof *message;) {
        if (!socket_await(fd, POLLIN, deadline_ns))
            return ARRIVAL_TIMED_OUT;

        const ssize_t length = recv(fd, (char *)message + received, sizeof *message - received, 0);
        if (length <= 0)
            return ARRIVAL_CLOSED;
        received += (size_t)length;
        /* A stranger may never send as much as a whole message. */
        if (received >= sizeof PROTOCOL && memcmp(message->protocol, PROTOCOL, sizeof PROTOCOL) != 0)
            return ARRIVAL_FOREIGN;
    }
    return message_accept(message);
}
