#include "shim/reporter.h"

#include "base/clock.h"
#include "base/service.h"
#include "base/text.h"
#include "hooks/watch/objects.h"
#include "shim/collect.h"
#include "shim/config/log.h"
#include "shim/config/quantity.h"
#include "shim/core/sites.h"
#include "shim/destination.h"
#include "shim/report/as_json.h"
#include "shim/report/as_text.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { LOCK_WAIT_SECONDS = 2 };

static PER_PROCESS pthread_mutex_t report_lock; /* Zeroes are glibc's PTHREAD_MUTEX_INITIALIZER. */
static INHERITED struct report report;
static INHERITED char output[REPORT_OUTPUT_SIZE];
static INHERITED uint64_t started_ns;
static INHERITED bool handler_installed;
static INHERITED struct sigaction program_action;

/* The process that `report` describes. A child of vfork shares this, and must not write the report. */
static PER_PROCESS _Atomic pid_t owner;
static PER_PROCESS atomic_bool signalled;
static PER_PROCESS struct service service;
static INHERITED atomic_bool thread_refused;
static INHERITED atomic_bool exits_unseen; /* The program may exit by a raw system call, as Go does. */

static uint64_t rank_from_launcher(void)
{
    /* Slurm's comes last: under mpirun in a job it numbers the launcher's daemons. */
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};
    uint64_t rank = NO_RANK;
    for (size_t i = 0; i < COUNT_OF(variables) && rank == NO_RANK; i++) {
        const char *value = getenv(variables[i]);
        if (value)
            count_parse(value, &rank);
    }
    return rank;
}

static bool to_file(void)
{
    return strcmp(options.stats, "off") != 0 && strcmp(options.stats, "stderr") != 0;
}

static void identify(void)
{
    static INHERITED struct utsname system;
    text_copy(report.host, sizeof report.host, uname(&system) == 0 ? system.nodename : "unknown");
    text_copy(report.program, sizeof report.program, program_invocation_short_name);
    report.pid = (uint64_t)getpid();
    report.rank = rank_from_launcher();
    report.processes = 1;
    report.final = false;
    report.options = options;
    started_ns = clock_ns();
    if (to_file())
        destination_choose(options.stats, &report);
}

/* Only a write of PIPE_BUF bytes or fewer is sure not to be mixed with another rank's. */
static void write_to_stderr(void)
{
    struct text text;
    uint32_t rows = REPORT_SITES;
    do {
        text = text_over(output, sizeof output, ESCAPE_TERMINAL);
        report_text(&report, rows, &text);
    } while (text.length > PIPE_BUF && rows-- > 0);
    write_quietly(STDERR_FILENO, text.data, text.length);
}

static void write_report(void)
{
    snapshot_take(&report.figures);
    report.elapsed_ns = clock_ns() - started_ns;
    sites_collect(&report);
    report_estimate(&report);
    if (!to_file()) {
        write_to_stderr();
        return;
    }
    bool json = destination_wants_json();
    struct text text = text_over(output, sizeof output, json ? ESCAPE_JSON : ESCAPE_TERMINAL);
    if (json)
        report_json(&report, &text);
    else
        report_text(&report, SNAPSHOT_DOMAINS, &text);
    destination_write(&text);
}

/* The wait is bounded because a report may be stuck on a dead file server, and the program must not be. */
static void run_locked(void (*action)(void))
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LOCK_WAIT_SECONDS;
    if (pthread_mutex_timedlock(&report_lock, &deadline) == 0) {
        action();
        pthread_mutex_unlock(&report_lock);
    }
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static void write_interim(void)
{
    if (!report.final)
        write_report();
}

static void write_final(void)
{
    bool due = !report.final && strcmp(options.stats, "off") != 0;
    report.final = true;
    if (due)
        write_report();
}

/* Where no destructor will run and the program may not close its fabrics, a file is kept up to date. */
static uint64_t interval_ns(void)
{
    if (options.stats_interval_ns == OPTION_UNLIMITED && exits_unseen && to_file())
        return SECOND;
    return options.stats_interval_ns;
}

static uint64_t next_deadline(void)
{
    return interval_ns() == OPTION_UNLIMITED ? NEVER : clock_ns() + interval_ns();
}

static void report_periodically(void)
{
    uint64_t deadline = next_deadline();
    while (!atomic_load(&service.stopping)) {
        bool due = clock_ns() >= deadline;
        if (due)
            deadline = next_deadline();
        if (atomic_exchange(&signalled, false) || due)
            run_locked(write_interim);
        service_sleep(&service, deadline);
    }
}

static bool is_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    atomic_store(&signalled, true);
    service_wake(&service);
    errno = saved_errno;
    if (is_handler(&program_action) && (program_action.sa_flags & SA_SIGINFO))
        program_action.sa_sigaction(number, info, context);
    else if (is_handler(&program_action))
        program_action.sa_handler(number);
}

/* A handler that the program already has still runs, with its own mask and flags. */
static void install_handler(void)
{
    sigaction(options.stats_signal, NULL, &program_action);
    struct sigaction action = program_action;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | (is_handler(&program_action) ? program_action.sa_flags : SA_RESTART);
    sigaction(options.stats_signal, &action, NULL);
    handler_installed = true;
}

static void begin(void)
{
    if (atomic_load(&owner) != getpid()) {
        identify();
        atomic_store(&owner, getpid());
    }
    if (options.stats_signal && !handler_installed)
        install_handler();
}

/* The report of a fabric that was closed earlier has turned out not to be the last. */
static void resume(void)
{
    report.final = false;
}

static bool wants_thread(void)
{
    return options.stats_signal || interval_ns() != OPTION_UNLIMITED;
}

void reporter_start(void)
{
    static const struct service_spec spec = {
        .name = "fimrc-report", .run = report_periodically, .outlasts_fabrics = true};

    if (!wants_thread() && strcmp(options.stats, "off") == 0)
        return;
    exits_unseen = objects_bypass_libc();
    if (atomic_load(&owner) != getpid())
        run_locked(begin);
    else if (exits_unseen)
        run_locked(resume);

    int saved_errno = errno;
    if (wants_thread() && !service_start(&service, &spec) && !atomic_exchange(&thread_refused, true))
        log_line(LOG_LEVEL_WARN, "cannot start a thread, so there are no reports before exit");
    errno = saved_errno;
}

void reporter_finish(void)
{
    pid_t pid = atomic_load(&owner);
    if (pid && pid == getpid())
        run_locked(write_final);
}

void reporter_note_last_fabric(void)
{
    if (exits_unseen)
        reporter_finish();
}
