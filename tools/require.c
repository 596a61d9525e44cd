#include "tools/require.h"

#include "shim/config/proof.h"
#include "tools/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void give_up(const char *what)
{
    complain("--require cannot make %s: %s", what, strerror(errno));
    exit(EXIT_WITHOUT_FIMRC);
}

/* The signals that stop and continue a job are left to act on this process, as they do on the program. */
static sigset_t signals_to_take(void)
{
    sigset_t signals;

    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP);
    sigdelset(&signals, SIGTTIN);
    sigdelset(&signals, SIGTTOU);
    sigdelset(&signals, SIGCONT);
    return signals;
}

/* Returns the wait status. A terminal's key has signalled the program already, so it is not passed on. */
static int pass_signals_until_exit(pid_t child, const sigset_t *signals)
{
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        const int number = sigwaitinfo(signals, &info);
        const bool from_a_key = (number == SIGINT || number == SIGQUIT) && info.si_code == SI_KERNEL;

        if (number > 0 && number != SIGCHLD && !from_a_key)
            kill(child, number);
    }
    return status;
}

static _Noreturn void end_as(int status)
{
    if (WIFEXITED(status))
        exit(WEXITSTATUS(status));

    /* A core file of this process would replace the program's. */
    sigset_t fatal;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    exit(EXIT_FAILURE);
}

void require_attachment(const char *program)
{
    const char *temporary = getenv("TMPDIR");
    char *proof = joined("%s/fimrc-proof-XXXXXX", temporary && *temporary == '/' ? temporary : "/tmp");
    const int fd = mkostemp(proof, O_CLOEXEC);
    const sigset_t signals = signals_to_take();
    sigset_t program_mask;

    if (fd < 0)
        give_up(proof);
    sigprocmask(SIG_BLOCK, &signals, &program_mask);

    /* With SIGCHLD ignored, there would be no status to wait for. */
    const sighandler_t program_action = signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child < 0) {
        unlink(proof);
        give_up("a process");
    }
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGCHLD, program_action);
        sigprocmask(SIG_SETMASK, &program_mask, NULL);
        setenv(PROOF_VARIABLE, proof, 1);
        free(proof);
        return;
    }

    const int status = pass_signals_until_exit(child, &signals);
    const bool attached = lseek(fd, 0, SEEK_END) > 0;
    unlink(proof);
    if (attached)
        proof_give(getenv(PROOF_VARIABLE)); /* Another --require may enclose this one. */
    if (attached || status != 0)
        end_as(status);
    complain("%s succeeded, but fimrc never attached to it: no process on this host opened a fabric that "
             "fimrc saw",
             program);
    exit(EXIT_WITHOUT_FIMRC);
}
