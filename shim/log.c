#include "shim/log.h"

#include "shim/text.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { LINE_SIZE = 320, FULL_PIPE_WAIT_MS = 1000 };

static int write_all(int fd, const char *data, size_t length)
{
    while (length > 0) {
        ssize_t written = write(fd, data, length);
        if (written > 0) {
            data += written;
            length -= (size_t)written;
        } else if (written == 0) {
            return -EIO;
        } else if (errno == EAGAIN) {
            if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, FULL_PIPE_WAIT_MS) == 0)
                return -EAGAIN;
        } else if (errno != EINTR) {
            return -errno;
        }
    }
    return 0;
}

/* Holds back the two signals that a write can raise, and takes away the one that it did raise. */
static int write_without_signals(int fd, const char *data, size_t length)
{
    sigset_t set, before;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &set, &before);
    sigpending(&set);

    int result = write_all(fd, data, length);
    int raised = result == -EPIPE ? SIGPIPE : SIGXFSZ;
    if ((result == -EPIPE || result == -EFBIG) && !sigismember(&set, raised)) {
        sigemptyset(&set);
        sigaddset(&set, raised);
        sigtimedwait(&set, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

int write_quietly(int fd, const char *data, size_t length)
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int result = write_without_signals(fd, data, length);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return result;
}

void log_line(enum log_level level, const char *format, ...)
{
    if (level > options.log)
        return;

    char line[LINE_SIZE];
    struct text text = text_over(line, sizeof line, ESCAPE_TERMINAL);
    text_add_raw(&text, "fimrc: ", strlen("fimrc: "));
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&text, format, &arguments);
    va_end(arguments);
    line[text.length] = '\n';
    write_quietly(STDERR_FILENO, line, text.length + 1);
}

const char *error_words(int error)
{
#if __GLIBC_PREREQ(2, 32)
    const char *words = strerrordesc_np(error);
    return words ? words : "unknown error";
#else
    return strerror(error);
#endif
}
