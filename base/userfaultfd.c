#include "base/userfaultfd.h"

#include "base/reserve.h"
#include "base/syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

/* Older headers lack these. */
#ifndef UFFDIO_WRITEPROTECT
struct uffdio_writeprotect {
    struct uffdio_range range;
    uint64_t mode;
};
#define UFFDIO_WRITEPROTECT _IOWR(UFFDIO, 6, struct uffdio_writeprotect)
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
enum {
    USER_MODE_ONLY = 1,
    UNSHARE_TABLE = 2,
    FEATURE_WP_SHMEM_AND_HUGE = 1 << 12,
    FEATURE_WP_ASYNC = 1 << 15
};

enum { FEATURE_EVENTS = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP };

static long open_with(uint64_t features)
{
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    long fd = SYS(userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);

    if (fd == -EINVAL) /* That flag came with Linux 5.11. */
        fd = SYS(userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && SYS(ioctl, fd, UFFDIO_API, &api) != 0) {
        SYS(close, fd);
        return -EINVAL;
    }
    return fd;
}

/* Linux 5.19 can watch shared memory and huge pages, and with FEATURE_WP_ASYNC 6.7 can watch files too. */
long userfaultfd_open(void)
{
    long fd = open_with(FEATURE_EVENTS | FEATURE_WP_SHMEM_AND_HUGE | FEATURE_WP_ASYNC);

    if (fd == -EINVAL)
        fd = open_with(FEATURE_EVENTS | FEATURE_WP_SHMEM_AND_HUGE);
    if (fd == -EINVAL)
        fd = open_with(FEATURE_EVENTS);
    return fd;
}

long userfaultfd_watch(long fd, struct range pages)
{
    struct uffdio_register request = {.range = {pages.start, range_size(pages)},
                                      .mode = UFFDIO_REGISTER_MODE_WP};

    return SYS(ioctl, fd, UFFDIO_REGISTER, &request);
}

long userfaultfd_unwatch(long fd, struct range pages)
{
    const struct uffdio_range request = {pages.start, range_size(pages)};

    return SYS(ioctl, fd, UFFDIO_UNREGISTER, &request);
}

long userfaultfd_ask_if_quiet(long fd)
{
    struct uffdio_writeprotect nothing = {{0, 0}, 0};

    return SYS(ioctl, fd, UFFDIO_WRITEPROTECT, &nothing);
}

bool userfaultfd_is_watching(long fd, uintptr_t page, uintptr_t unreadable)
{
    struct uffdio_copy request = {.dst = page, .src = unreadable, .len = sys_page_size()};
    const long result = SYS(ioctl, fd, UFFDIO_COPY, &request);

    return result == -EFAULT || result == -EEXIST;
}

long userfaultfd_isolate(long fd)
{
    const long result = SYS(close_range, fd + 1, ~0U, UNSHARE_TABLE);

    if (result != 0 || fd == 0)
        return result;
    return SYS(close_range, 0, fd - 1);
}

static long probe_watching(long fd)
{
    void *page = reserve_memory(1);

    if (!page)
        return -ENOMEM;

    const struct range range = range_round((uintptr_t)page, 1, sys_page_size());
    const long result = userfaultfd_watch(fd, range);
    /* To unmap a page that is still watched would wait for a reader. */
    if (result != 0 || userfaultfd_unwatch(fd, range) == 0)
        unreserve_memory(page, 1);
    return result;
}

long userfaultfd_probe(void)
{
    const long fd = userfaultfd_open();

    if (fd < 0)
        return fd;

    const long result = probe_watching(fd);
    SYS(close, fd);
    if (result != 0)
        return result;
    return SYS(close_range, ~0U, ~0U, 0); /* Isolating needs this call. Here it closes nothing. */
}
