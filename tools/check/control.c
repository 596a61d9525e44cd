#include "tools/check/control.h"

#include "base/clock.h"
#include "base/text.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Between such naps a worker drives its provider. It never spins, as it may share a core with its peer. */
#define NAP_NS (MILLISECOND / 5)

struct settings control_start(void)
{
    struct settings settings;

    if (recv(STDIN_FILENO, &settings, sizeof settings, MSG_WAITALL) != sizeof settings)
        exit(EXIT_FAILURE);
    return settings;
}

bool control_ready(void)
{
    return ppoll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1,
                 &(struct timespec){.tv_nsec = NAP_NS}, NULL) > 0;
}

struct message control_receive(void)
{
    struct message message;

    if (message_receive(STDIN_FILENO, &message, NEVER) != ARRIVAL_OK)
        exit(EXIT_SUCCESS);
    return message;
}

void control_send(struct message message)
{
    message_send(STDIN_FILENO, &message);
}

void control_give_up(const char *format, ...)
{
    char why[TEXT_BYTES];
    struct text text = text_over(why, sizeof why, ESCAPE_NONE);
    va_list arguments;

    va_start(arguments, format);
    text_add_list(&text, format, &arguments);
    va_end(arguments);
    control_send(message_answer(OUTCOME_BROKEN, "%s", why));
    exit(EXIT_FAILURE);
}
