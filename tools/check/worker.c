#include "tools/check/worker.h"

#include "base/clock.h"
#include "base/integer.h"
#include "shim/config/options.h"
#include "shim/config/quantity.h"
#include "tools/preload.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A worker gets this long to exit by itself, so that its provider can remove the files that it made. */
#define EXIT_WAIT_NS (2 * SECOND)

enum { LAST_WORDS_BYTES = 160 };

/* The user's settings stay, since they are what is being checked. Only those that would void the check go. */
static bool set_environment(const char *library)
{
    setenv("FIMRC_STATS", "off", 1);
    setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1); /* Otherwise a peer on this host bypasses the device. */
    setenv("IPATH_NO_BACKTRACE", "1", 1);         /* Otherwise psm leaves a file behind after a crash. */
    if (!library) {
        library_remove_preload();
        setenv("FIMRC_MODE", "off", 1); /* /etc/ld.so.preload may still load it. */
        return true;
    }
    if (options.mode != MODE_SHARE)
        setenv("FIMRC_MODE", "cache", 1);
    return library_preload(library);
}

static _Noreturn void become_worker(const char *role, int socket, int log, const char *library)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    dup2(socket, STDIN_FILENO);
    if (!getenv("FI_LOG_LEVEL"))
        dup2(log, STDERR_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (set_environment(library))
        execl("/proc/self/exe", "fimrc", "check", role, NULL);
    _exit(EXIT_FAILURE);
}

void worker_start(struct worker *worker, const char *role, const struct settings *settings,
                  const char *library)
{
    int sockets[2];

    *worker = (struct worker){.timeout_ns = settings->timeout_ns};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return;
    worker->socket = sockets[0];
    worker->log = memfd_create("fimrc-check", MFD_CLOEXEC);
    fflush(NULL);

    const pid_t pid = fork();
    if (pid == 0)
        become_worker(role, sockets[1], worker->log, library);
    close(sockets[1]);
    if (pid < 0) {
        close(worker->socket);
        close(worker->log);
        return;
    }
    worker->pid = pid;
    send(worker->socket, settings, sizeof *settings, MSG_NOSIGNAL);
}

/* Returns the wait status. */
static int end_process(struct worker *worker)
{
    int status = 0;

    shutdown(worker->socket, SHUT_WR);
    socket_await(worker->socket, POLLRDHUP, clock_ns() + EXIT_WAIT_NS);
    kill(worker->pid, SIGKILL);
    waitpid(worker->pid, &status, 0);
    close(worker->socket);
    close(worker->log);
    worker->pid = 0;
    return status;
}

void worker_stop(struct worker *worker)
{
    if (worker->pid)
        end_process(worker);
}

/* Returns the last line of the log, which lies in `buffer`. */
static const char *last_words(int log, char buffer[LAST_WORDS_BYTES])
{
    const off_t size = lseek(log, 0, SEEK_END);
    const off_t from = size < LAST_WORDS_BYTES ? 0 : size - (LAST_WORDS_BYTES - 1);
    ssize_t length = pread(log, buffer, LAST_WORDS_BYTES - 1, from);

    while (length > 0 && buffer[length - 1] == '\n')
        length--;
    buffer[length > 0 ? length : 0] = '\0';

    const char *newline = strrchr(buffer, '\n');
    return newline ? newline + 1 : buffer;
}

static struct message explain_death(struct worker *worker)
{
    char buffer[LAST_WORDS_BYTES];
    const char *words = last_words(worker->log, buffer);
    const char *separator = *words ? ": " : "";
    const int status = end_process(worker);

    if (WIFSIGNALED(status))
        return message_answer(OUTCOME_BROKEN, "crashed (%s)%s%s", strsignal(WTERMSIG(status)), separator,
                              words);
    return message_answer(OUTCOME_BROKEN, "exited with status %d%s%s", WEXITSTATUS(status), separator, words);
}

struct message worker_ask(struct worker *worker, const struct message *message)
{
    struct message next;

    if (!worker->pid)
        return message_answer(OUTCOME_BROKEN, "no process could be started");
    message_send(worker->socket, message);

    const enum arrival arrival = message_receive(worker->socket, &next, clock_ns() + worker->timeout_ns);
    if (arrival == ARRIVAL_OK)
        return next;
    if (arrival != ARRIVAL_TIMED_OUT)
        return explain_death(worker);
    kill(worker->pid, SIGKILL);
    end_process(worker);
    return message_answer(OUTCOME_BROKEN, "hung for %s", time_words(worker->timeout_ns).s);
}
