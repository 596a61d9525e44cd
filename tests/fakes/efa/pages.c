/* A slot of io_uring's buffer table holds pages as a device does, and fixed reads and writes reach them. */
#include "tests/fakes/efa/internal.h"

#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>

static struct io_uring ring;
static int conduit[2]; /* a pipe with room for a chunk */
static bool ready;

static int prepare(void)
{
    static struct iovec empty[MOST_REGIONS];
    int error = io_uring_queue_init(2, &ring, 0);

    if (error)
        return error;
    error = io_uring_register_buffers_tags(&ring, empty, NULL, MOST_REGIONS);
    if (!error && pipe2(conduit, O_NONBLOCK | O_CLOEXEC))
        error = -errno;
    if (error)
        io_uring_queue_exit(&ring);
    ready = !error;
    return error;
}

/* An empty range unpins. */
int pages_pin(unsigned slot, void *start, size_t length)
{
    const struct iovec range = {start, length};
    int result = ready ? 0 : prepare();

    if (result == 0)
        result = io_uring_register_buffers_update_tag(&ring, slot, &range, NULL, 1);
    return result < 0 ? result : 0;
}

static int move(unsigned slot, uint64_t address, size_t length, bool inward)
{
    struct io_uring_sqe *request = io_uring_get_sqe(&ring);
    struct io_uring_cqe *completion;
    int result;

    if (!request)
        return -EIO;
    if (inward)
        io_uring_prep_read_fixed(request, conduit[0], (void *)address, length, -1, slot);
    else
        io_uring_prep_write_fixed(request, conduit[1], (void *)address, length, -1, slot);
    if ((result = io_uring_submit(&ring)) < 0)
        return result;
    while ((result = io_uring_wait_cqe(&ring, &completion)) == -EINTR)
        ;
    if (result == 0) {
        result = completion->res;
        io_uring_cqe_seen(&ring, completion);
    }
    return result;
}

/* Passes as many bytes as the pipe takes through it. Returns their number, or -1. */
static ssize_t copy_some(unsigned slot, uint64_t address, char *bytes, size_t length, bool inward)
{
    if (inward) {
        const ssize_t step = write(conduit[1], bytes, length);
        return step > 0 && move(slot, address, step, true) == step ? step : -1;
    }

    const ssize_t step = move(slot, address, length, false);
    return step > 0 && read(conduit[0], bytes, step) == step ? step : -1;
}

int pages_copy(unsigned slot, uint64_t address, char *bytes, size_t length, bool inward)
{
    while (length) {
        const ssize_t step = copy_some(slot, address, bytes, length, inward);

        if (step <= 0)
            return -EIO;
        address += step;
        bytes += step;
        length -= step;
    }
    return 0;
}

void pages_forget(void)
{
    if (ready) {
        io_uring_queue_exit(&ring);
        close(conduit[0]);
        close(conduit[1]);
    }
    ready = false;
}
