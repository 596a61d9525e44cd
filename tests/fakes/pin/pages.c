/* io_uring's registered buffers hold pages as a NIC does, and its fixed reads and writes reach those pages.
 */
#include "tests/fakes/pin/internal.h"

#include <errno.h>

#ifdef PIN_WITHOUT_URING /* for a cross build that has no liburing: only FI_PIN_PAGES=no works */

int ring_open(struct ring **ring)
{
    return -ENOSYS;
}

int ring_pin(struct ring *ring, unsigned slot, void *start, size_t length)
{
    return -ENOSYS;
}

int ring_copy(struct ring *ring, unsigned slot, char *address, char *other, size_t length, bool inward)
{
    return -ENOSYS;
}

#else

#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <unistd.h>

enum { PIPE_CHUNK = 64 << 10 };

struct ring {
    struct io_uring uring;
    int pipe[2]; /* unlike a file, it needs no io_uring worker thread */
};

int ring_open(struct ring **opened)
{
    static struct iovec empty[RING_SLOTS];
    struct ring *ring = calloc(1, sizeof *ring);
    int error = ring ? io_uring_queue_init(2, &ring->uring, 0) : -ENOMEM;

    if (error) {
        free(ring);
        return error;
    }
    error = io_uring_register_buffers_tags(&ring->uring, empty, NULL, RING_SLOTS);
    if (!error && pipe2(ring->pipe, O_NONBLOCK | O_CLOEXEC))
        error = -errno;
    if (error) {
        io_uring_queue_exit(&ring->uring);
        free(ring);
        return error;
    }
    *opened = ring;
    return 0;
}

int ring_pin(struct ring *ring, unsigned slot, void *start, size_t length)
{
    struct iovec range = {start, length};
    int result = io_uring_register_buffers_update_tag(&ring->uring, slot, &range, NULL, 1);

    return result < 0 ? result : 0;
}

static int move_fixed(struct ring *ring, unsigned slot, char *address, size_t length, bool inward)
{
    struct io_uring_sqe *request = io_uring_get_sqe(&ring->uring);
    struct io_uring_cqe *completion;
    int result;

    if (!request)
        return -EBADF;
    if (inward)
        io_uring_prep_read_fixed(request, ring->pipe[0], address, length, -1, (int)slot);
    else
        io_uring_prep_write_fixed(request, ring->pipe[1], address, length, -1, (int)slot);
    result = io_uring_submit(&ring->uring);
    if (result < 0)
        return result;
    while ((result = io_uring_wait_cqe(&ring->uring, &completion)) == -EINTR)
        ;
    if (result < 0)
        return result;
    result = completion->res;
    io_uring_cqe_seen(&ring->uring, completion);
    return result;
}

int ring_copy(struct ring *ring, unsigned slot, char *address, char *other, size_t length, bool inward)
{
    for (size_t done = 0; done < length;) {
        ssize_t chunk = (ssize_t)(length - done < PIPE_CHUNK ? length - done : PIPE_CHUNK);

        if (inward && (chunk = write(ring->pipe[1], other + done, chunk)) < 0)
            return -errno;
        chunk = move_fixed(ring, slot, address + done, chunk, inward);
        if (chunk <= 0)
            return chunk ? (int)chunk : -EIO;
        if (!inward && read(ring->pipe[0], other + done, chunk) != chunk)
            return -EIO;
        done += chunk;
    }
    return 0;
}

#endif
