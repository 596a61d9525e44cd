/* The transfers of echo.h. */
#include "tests/programs/support/echo.h"

#include "tests/fakes/efa/efa.h"
#include "tests/programs/support/endpoints.h"

#include <stdlib.h>

static void send_packet(struct echo *echo, struct fid_mr *region, const char *start, size_t length)
{
    struct connection *connection = &echo->connection;
    void *inbox_descriptor = fi_mr_desc(echo->inbox_region);
    struct fi_context2 contexts[2];

    POST(connection, fi_recv(connection->target, echo->inbox, length, inbox_descriptor, 0, &contexts[0]));
    POST(connection, fi_send(connection->initiator, start, length, fi_mr_desc(region), 0, &contexts[1]));
    EXPECT(await_completion(connection));
    EXPECT(await_completion(connection));
}

struct echo *open_echo(const char *provider)
{
    const bool is_efa = strcmp(provider, "efa") == 0;
    struct echo *echo = calloc(1, sizeof *echo);

    EXPECT(echo);
    echo->connection = is_efa ? open_endpoints(hints_with("efa", "no-local")) : open_connection();
    echo->packet = is_efa ? 4 * KIB : 64 * KIB;
    echo->inbox = map_filled(echo->packet, 0);
    echo->inbox_region =
        must_register(echo->connection.link.domain, echo->inbox, echo->packet, FI_SEND | FI_RECV);
    pthread_mutex_init(&echo->lock, NULL);
    send_packet(echo, echo->inbox_region, echo->inbox, 1); /* The provider pins its pools now. */
    return echo;
}

bool echo_matches(struct echo *echo, struct fid_mr *region, const char *start, size_t length)
{
    bool matches = true;

    pthread_mutex_lock(&echo->lock);
    for (size_t done = 0; done < length && matches; done += echo->packet) {
        const size_t size = length - done < echo->packet ? length - done : echo->packet;

        send_packet(echo, region, start + done, size);
        matches = memcmp(echo->inbox, start + done, size) == 0;
    }
    pthread_mutex_unlock(&echo->lock);
    return matches;
}

long echo_pinned_kib(void)
{
    const struct efa_counters *efa = efa_counters();

    return efa ? efa->pinned_bytes / (long)KIB : process_status("VmPin");
}
