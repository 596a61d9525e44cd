/* Runs a program for a test and collects what it left. */
#include "tests/harness/harness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

enum { DEFAULT_TIMEOUT_S = 60, EMULATION_FACTOR = 5, SKIP_STATUS = 77, SHOWN_BYTES = 3000 };

#define FORMAT_INTO(text, format)                                                                            \
    do {                                                                                                     \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        if (vasprintf(&(text), format, arguments) < 0)                                                       \
            abort();                                                                                         \
        va_end(arguments);                                                                                   \
    } while (0)

char *text_of(const char *format, ...)
{
    char *text;

    FORMAT_INTO(text, format);
    return text;
}

char *read_file(const char *path)
{
    FILE *file = fopen(path, "r");
    char *text = NULL, chunk[4096];
    size_t size, got;

    if (!file)
        return NULL;
    FILE *copy = open_memstream(&text, &size);
    while ((got = fread(chunk, 1, sizeof chunk, file)))
        fwrite(chunk, 1, got, copy);
    fclose(copy);
    fclose(file);
    return text;
}

static bool is_assignment(const char *word)
{
    size_t name = strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");

    return name && word[name] == '=';
}

static unsigned timeout_of(char **words)
{
    unsigned seconds = DEFAULT_TIMEOUT_S;

    for (; *words && is_assignment(*words); words++)
        if (!strncmp(*words, "TIMEOUT=", 8))
            seconds = strtoul(*words + 8, NULL, 10);
    return place & ANY_RDMA ? seconds * EMULATION_FACTOR : seconds;
}

static _Noreturn void become(char **words, const char *out, const char *err)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(open(out, O_WRONLY | O_CREAT | O_APPEND, 0644), STDOUT_FILENO);
    dup2(open(err, O_WRONLY | O_CREAT | O_APPEND, 0644), STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    for (; words[1] && is_assignment(*words); words++)
        putenv(*words);
    if (place & ON_EFA)
        setenv("LD_PRELOAD", text_of("%s:%s", getenv("LD_PRELOAD") ?: "", getenv("EFA_DEVICE")), 1);
    execvp(*words, words);
    perror(*words);
    _exit(127);
}

static volatile pid_t running;
static volatile sig_atomic_t expired;

static void expire(int signal)
{
    expired = true;
    kill(-running, SIGKILL);
}

static void await(pid_t child, unsigned seconds, struct run *run)
{
    siginfo_t end;

    running = child;
    expired = false;
    signal(SIGALRM, expire);
    alarm(seconds);
    /* Left unreaped for now, so that the group's id is still ours when its stragglers are killed. */
    while (waitid(P_PID, child, &end, WEXITED | WNOWAIT) && errno == EINTR)
        ;
    alarm(0);
    kill(-child, SIGKILL);
    waitpid(child, NULL, 0);
    run->timed_out = expired;
    run->status = end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

/* The files of a run lie beside the test's directory, which stays as the program left it. */
static char *new_file(const char *suffix)
{
    static int files;

    return text_of("%s/../%d.%s", getenv("SCRATCH"), files++, suffix);
}

static long sum_of_lines(const char *path)
{
    long sum = 0;

    for (char *text = read_file(path), *line; (line = strsep(&text, "\n"));)
        sum += strtol(line, NULL, 10);
    return sum;
}

static struct run run_words(const char *command, char **words)
{
    struct run run = {.command = command};
    const char *out = new_file("out"), *err = new_file("err"), *pins = new_file("pins");

    if (place & ON_EFA)
        setenv("EFA_STANDIN_COUNTS", pins, 1);
    pid_t child = fork();

    EXPECT_THAT(child, >=, 0);
    if (!child)
        become(words, out, err);
    await(child, timeout_of(words), &run);
    run.out = read_file(out);
    run.err = read_file(err);
    run.pins = sum_of_lines(pins);
    EXPECT_MSG(run.out && run.err, "could not capture the output of %s", command);
    if (run.status == SKIP_STATUS)
        skip("%s", *run.err ? run.err : run.out);
    return run;
}

static struct run run_line(const char *command)
{
    wordexp_t words;

    EXPECT_MSG(!wordexp(command, &words, WRDE_NOCMD) && words.we_wordc, "cannot split: %s", command);
    return run_words(command, words.we_wordv);
}

struct run run_plain(const char *format, ...)
{
    char *command;

    FORMAT_INTO(command, format);
    return run_line(command);
}

struct run run_preloaded(const char *format, ...)
{
    char *command, *report = new_file("json");

    FORMAT_INTO(command, format);
    struct run run = run_line(text_of("LD_PRELOAD=\"$LIBFIMRC\" FIMRC_STATS='%s' %s", report, command));
    run.command = text_of("(preloaded) %s", command);
    run.report = json_load_file(report, 0, NULL);
    EXPECT_MSG(run.report || access(report, F_OK), "the report is not JSON: %.3000s", read_file(report));
    return run;
}

struct run run_shell(const char *format, ...)
{
    char *script;

    FORMAT_INTO(script, format);
    return run_words(script, (char *[]){"bash", "-c", script, NULL});
}

static const char *tail(const char *text)
{
    size_t length = strlen(text);

    return length > SHOWN_BYTES ? text + length - SHOWN_BYTES : text;
}

struct run passes_at(struct run run, const char *file, int line)
{
    if (run.status)
        expect_failed(file, line, "%.1000s: %s %d\n%s%s", run.command,
                      run.timed_out ? "timed out, status" : "exit status", run.status, tail(run.out),
                      tail(run.err));
    return run;
}

long long counter(const json_t *report, const char *path)
{
    char *names = text_of("%s", path);

    EXPECT_MSG(report, "no report was written, so it has no %s", path);
    for (char *name; (name = strsep(&names, "."));)
        report = json_is_array(report) ? json_array_get(report, strtoul(name, NULL, 10))
                                       : json_object_get(report, name);
    EXPECT_MSG(json_is_integer(report), "the report has no integer %s", path);
    return json_integer_value(report);
}

void need(const char *command_or_path)
{
    if (*command_or_path == '/' ? access(command_or_path, F_OK)
                                : run_shell("command -v '%s'", command_or_path).status)
        skip("%s is not installed", command_or_path);
}

bool memlock_is_tight(void)
{
    struct rlimit limit;

    return geteuid() && !getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur < 256 << 20;
}
