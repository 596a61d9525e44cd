#include "tools/check/tcp.h"

#include "base/clock.h"
#include "base/integer.h"
#include "shim/config/quantity.h"
#include "tools/command.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define DEFAULT_PORT "7474"
/* An address that swallows the call must not use up the time of the host's other addresses. */
#define ATTEMPT_NS (5 * SECOND)

enum { RETRY_MICROSECONDS = 100 * 1000 };

static int connection = -1;

static bool is_port(const char *word)
{
    const size_t digits = strspn(word, "0123456789");
    const unsigned long number = strtoul(word, NULL, 10);

    return digits <= strlen("65535") && !word[digits] && number >= 1 && number <= UINT16_MAX;
}

bool tcp_parse(const char *typed, struct tcp_address *address)
{
    const char *host = typed;
    const char *host_end = strchr(typed, '\0');
    const char *rest = host_end;
    const char *colon = strchr(typed, ':');

    if (*typed == '[') {
        host++;
        host_end = strchr(host, ']');
        if (!host_end)
            return false;
        rest = host_end + 1;
    } else if (colon && !strchr(colon + 1, ':')) {
        host_end = rest = colon;
    }

    const size_t length = (size_t)(host_end - host);
    if (length == 0 || length >= sizeof address->host || (*rest && (*rest != ':' || !is_port(rest + 1))))
        return false;
    text_copy(address->host, length + 1, host);
    text_copy(address->port, sizeof address->port, *rest ? rest + 1 : DEFAULT_PORT);
    return true;
}

static void send_message(const struct message *message)
{
    message_send(connection, message);
}

static enum arrival receive_message(struct message *message, uint64_t deadline_ns)
{
    return message_receive(connection, message, deadline_ns);
}

static void hang_up(void)
{
    close(connection);
}

static const struct channel *open_channel(int fd, struct settings *settings)
{
    static const struct channel channel = {send_message, receive_message, hang_up};
    struct sockaddr_storage own;
    socklen_t size = sizeof own;

    connection = fd;
    if (getsockname(fd, (struct sockaddr *)&own, &size) == 0)
        getnameinfo((struct sockaddr *)&own, size, settings->source, sizeof settings->source, NULL, 0,
                    NI_NUMERICHOST);
    return &channel;
}

static struct addrinfo *resolve(const struct tcp_address *address, struct text *why)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *list = NULL;
    const int error = getaddrinfo(address->host, address->port, &hints, &list);

    if (error)
        text_add(why, "cannot find the host \"%s\": %s", address->host, gai_strerror(error));
    return error ? NULL : list;
}

/* Returns a socket or -errno. */
static int listen_at(const struct addrinfo *place)
{
    const int fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, place->ai_addr, place->ai_addrlen) == 0 && listen(fd, 1) == 0)
        return fd;

    const int error = errno;
    close(fd);
    return -error;
}

const struct channel *tcp_listen(const struct tcp_address *address, struct settings *settings,
                                 struct text *why)
{
    struct addrinfo *list = resolve(address, why);
    char numeric[NI_MAXHOST] = "";
    int listener = -EADDRNOTAVAIL;
    int fd = -1;

    if (!list)
        return NULL;
    for (const struct addrinfo *place = list; place && listener < 0; place = place->ai_next) {
        listener = listen_at(place);
        getnameinfo(place->ai_addr, place->ai_addrlen, numeric, sizeof numeric, NULL, 0, NI_NUMERICHOST);
    }
    freeaddrinfo(list);
    if (listener < 0) {
        text_add(why, "cannot listen on %s, port %s: %s", address->host, address->port, strerror(-listener));
        return NULL;
    }
    complain("listening on %s, port %s, for up to %s", numeric, address->port,
             time_words(settings->timeout_ns).s);

    const uint64_t deadline_ns = clock_ns() + settings->timeout_ns;
    while (fd < 0 && socket_await(listener, POLLIN, deadline_ns))
        fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    close(listener);
    if (fd >= 0)
        return open_channel(fd, settings);
    text_add(why, "nobody called %s, port %s, within %s. Run 'fimrc check --call' on the other host", numeric,
             address->port, time_words(settings->timeout_ns).s);
    return NULL;
}

/* Returns a socket or -errno. */
static int connect_to(const struct addrinfo *place, uint64_t deadline_ns)
{
    const int fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int error = ETIMEDOUT;

    if (fd < 0)
        return -errno;
    if (connect(fd, place->ai_addr, place->ai_addrlen) != 0 && errno != EINPROGRESS)
        error = errno;
    else if (socket_await(fd, POLLOUT, deadline_ns))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error == 0)
        return fd;
    close(fd);
    return -error;
}

/* The call is repeated, so that the two commands may be started in either order. */
const struct channel *tcp_call(const struct tcp_address *address, struct settings *settings, struct text *why)
{
    const uint64_t deadline_ns = clock_ns() + settings->timeout_ns;
    const uint64_t attempt_ns = min_u64(ATTEMPT_NS, settings->timeout_ns);
    struct addrinfo *list = resolve(address, why);
    int fd = -ETIMEDOUT;

    if (!list)
        return NULL;
    while (fd < 0 && clock_ns() < deadline_ns) {
        for (const struct addrinfo *place = list; place && fd < 0; place = place->ai_next)
            fd = connect_to(place, clock_ns() + attempt_ns);
        if (fd < 0)
            usleep(RETRY_MICROSECONDS);
    }
    freeaddrinfo(list);
    if (fd >= 0)
        return open_channel(fd, settings);
    text_add(why, "no listener answered at %s, port %s, within %s (%s). Run 'fimrc check --listen' there",
             address->host, address->port, time_words(settings->timeout_ns).s, strerror(-fd));
    return NULL;
}
