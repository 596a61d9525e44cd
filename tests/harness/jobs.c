/* The three kinds of job: a Check test, a unit-test executable, and a boot of the emulated machine. */
#include "tests/harness/runner.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { REASON_SIZE = 512, TEST_TIMEOUT_S = 900, MESSAGE_SIZE = 16384, SKIP_STATUS = 77, SLOW_S = 3 };

static const char *const verdict_words[VERDICTS] = {"ok      ", "FAILED  ", "skipped "};
static _Atomic long *tallies;
static char *skip_reason; /* shared with the process that Check forks */

static void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        abort();
    return memory;
}

void start_tally(void)
{
    tallies = shared_memory(VERDICTS * sizeof *tallies);
}

long tally(enum verdict verdict)
{
    return tallies[verdict];
}

/* Details are indented, so only a result begins a line, and one write keeps parallel jobs apart. */
void record(enum verdict verdict, const char *name, const char *detail)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    fprintf(stream, "%s%s\n", verdict_words[verdict], name);
    while (*detail) {
        int length = (int)strcspn(detail, "\n");
        fprintf(stream, "            %.*s\n", length, detail);
        detail += length + (detail[length] == '\n');
    }
    fclose(stream);
    if (write(STDOUT_FILENO, text, size) < 0)
        perror("runner");
    free(text);
    tallies[verdict]++;
}

bool skips_are_forbidden(void)
{
    const char *value = getenv("TEST_NO_SKIPS");

    return value && strcmp(value, "1") == 0;
}

void skip(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(skip_reason, REASON_SIZE, format, arguments);
    va_end(arguments);
    _exit(SKIP_STATUS);
}

void note(const char *format, ...)
{
    FILE *notes = fopen(getenv("TEST_NOTES"), "a");
    va_list arguments;

    va_start(arguments, format);
    vfprintf(notes, format, arguments);
    va_end(arguments);
    fputc('\n', notes);
    fclose(notes);
}

static void run_check_test(const struct job *job)
{
    Suite *suite = suite_create(job->name);
    TCase *group = tcase_create(job->name);
    time_t began = time(NULL);

    skip_reason = shared_memory(REASON_SIZE);
    check_set_max_msg_size(MESSAGE_SIZE);
    tcase_set_timeout(group, TEST_TIMEOUT_S);
    tcase_add_loop_test(group, &job->test->check, job->row, job->row + 1);
    suite_add_tcase(suite, group);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run(runner, job->name, job->name, CK_SILENT);

    TestResult *result = srunner_results(runner)[0];
    long seconds = time(NULL) - began;
    const char *notes = read_file("../notes") ?: "";
    if (*skip_reason)
        record(SKIPPED, job->name, skip_reason);
    else if (tr_rtype(result) == CK_PASS)
        record(PASSED, seconds < SLOW_S ? job->name : text_of("%s (%ld s)", job->name, seconds), notes);
    else
        record(FAILED, job->name,
               text_of("%s%s:%d: %s", notes, tr_lfile(result), tr_lno(result), tr_msg(result)));
}

/* Returns the exit status of a shell command, and all that it printed. */
static int capture(const char *command, char **output)
{
    /* NOLINTNEXTLINE(cert-env33-c): the commands are the runner's own */
    int status = system(text_of("%s >../output 2>&1 </dev/null", command));

    *output = read_file("../output");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Counts each test in Check's TAP log; an executable that writes none counts as one test. */
static void run_unit_tests(const struct job *job)
{
    char *output;
    int status = capture(
        text_of("CK_TAP_LOG_FILE_NAME=../tap timeout %d '%s'", TEST_TIMEOUT_S, job->executable), &output);
    char *log = read_file("../tap");
    int counted = 0, failed = 0;

    for (char *line; (line = strsep(&log, "\n"));) {
        bool bad = !strncmp(line, "not ok ", 7);
        if (!bad && strncmp(line, "ok ", 3) != 0)
            continue;
        strsep(&line, ":"); /* "ok 1 - file:case:test: message" */
        strsep(&line, ":");
        const char *name = strsep(&line, ":");
        record(bad ? FAILED : PASSED, text_of("%s/%s", job->name, name), bad && line ? line : "");
        counted++;
        failed += bad;
    }
    if (!counted || (status && !failed))
        record(status == SKIP_STATUS ? SKIPPED : status ? FAILED : PASSED, job->name, status ? output : "");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    remove(path);
    return 0;
}

static char *enter_scratch(void)
{
    char *top = text_of("%s/fimrc-test.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    char *scratch = mkdtemp(top) ? text_of("%s/work", top) : NULL;

    if (!scratch || chmod(top, 0755) || mkdir(scratch, 0755) || chdir(scratch)) {
        perror(top);
        exit(1);
    }
    setenv("SCRATCH", scratch, 1);
    setenv("TEST_NOTES", text_of("%s/notes", top), 1);
    return top;
}

static void leave_scratch(const char *top)
{
    nftw(top, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void run_job(const struct job *job)
{
    const char *obstacle = enter_site(job->site);

    if (obstacle) {
        record(SKIPPED, job->name, obstacle);
        return;
    }
    const char *top = enter_scratch();
    if (job->executable)
        run_unit_tests(job);
    else
        run_check_test(job);
    leave_scratch(top);
}

/* Records the guest's result for the job, if it gave one. */
static bool relay(const char *output, const char *name)
{
    for (enum verdict verdict = 0; verdict < VERDICTS; verdict++) {
        const char *start = text_of("\n%s%s", verdict_words[verdict], name), *at = output;
        while ((at = strstr(at, start)) && !strchr(" \n", at[strlen(start)]))
            at++;
        if (!at)
            continue;
        char *rest = text_of("%s", at + 1 + strlen(verdict_words[verdict])), *title = strsep(&rest, "\n");
        const char *detail = "";
        for (const char *line; (line = strsep(&rest, "\n")) && *line == ' ';)
            detail = text_of("%s%s\n", detail, line + strspn(line, " "));
        record(verdict, title, detail);
        return true;
    }
    return false;
}

void run_in_machine(const struct job *jobs, size_t count)
{
    const char *top = enter_scratch(), *prefix = getenv("LIBFABRIC2");
    FILE *script = fopen("../guest", "w");
    char *output;
    bool explained = false;

    fprintf(script, "echo; TEST_NO_SKIPS=%d TEST_CACHE='%s' LIBFABRIC2='%s' ROOT='%s' '%s' --guest",
            skips_are_forbidden(), getenv("TEST_CACHE"), prefix ? prefix : "", getenv("ROOT"),
            realpath("/proc/self/exe", NULL));
    for (size_t i = 0; i < count; i++)
        fprintf(script, " '%s'", jobs[i].name);
    fclose(script);
    int status =
        capture("VM_TIMEOUT=${VM_TIMEOUT:-1800} \"$ROOT/tests/harness/vm/rdma-vm\" -f ../guest", &output);
    for (size_t i = 0; i < count; i++) {
        if (status == SKIP_STATUS) {
            record(SKIPPED, jobs[i].name, output);
        } else if (!relay(output, jobs[i].name)) {
            record(FAILED, jobs[i].name, explained ? "the emulated machine gave no result" : output);
            explained = true;
        }
    }
    leave_scratch(top);
}
