#include "shim/config/proof.h"

#include "base/syscall.h"
#include "shim/config/log.h"

#include <fcntl.h>

void proof_give(const char *path)
{
    if (!path)
        return;

    const long fd = SYS(openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    write_quietly((int)fd, "+", 1);
    SYS(close, fd);
}
