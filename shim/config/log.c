#include "shim/config/log.h"

#include "base/fork.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { LINE_SIZE = 320, FULL_PIPE_WAIT_MS = 1000 };

static INHERITED enum log_level highest_level = LOG_LEVEL_WARN;

void log_set_level(enum log_level level)
{
    highest_level = level;
}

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
            struct pollfd writable = {.fd = fd, .events = POLLOUT};
            if (poll(&writable, 1, FULL_PIPE_WAIT_MS) == 0)
                return -EAGAIN;
        } else if (errno != EINTR) {
            return -errno;
        }
    }
    return 0;
}

/* Consumes a signal that is blocked and pending. */
static void discard_signal(int number)
{
    const struct timespec no_wait = {0};
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, number);
    sigtimedwait(&set, NULL, &no_wait);
}

/*
 * A failed write can raise SIGPIPE or SIGXFSZ, so both are blocked meanwhile, and the one that it raised is
 * discarded. A signal that was already pending belongs to the program and is left alone.
 */
static int write_without_signals(int fd, const char *data, size_t length)
{
    sigset_t blocked, old_mask, already_pending;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &blocked, &old_mask);
    sigpending(&already_pending);

    const int result = write_all(fd, data, length);
    if (result == -EPIPE && !sigismember(&already_pending, SIGPIPE))
        discard_signal(SIGPIPE);
    if (result == -EFBIG && !sigismember(&already_pending, SIGXFSZ))
        discard_signal(SIGXFSZ);
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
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
    if (level > highest_level)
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
