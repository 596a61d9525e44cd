/* The test runner: chooses jobs by name, runs them side by side and prints the closing line. */
#include "tests/harness/runner.h"

#include <fnmatch.h>
#include <getopt.h>
#include <glob.h>
#include <libgen.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_JOBS = 8192, FEW_WORKERS = 3, MAX_WORKERS = 8 };

static const char usage[] =
    "usage: run [--host | --rdma] [--every-release] [--list] [-j JOBS] [PATTERN]...\n"
    "A pattern is a shell pattern for the start of suite/test/row@place.\n"
    "Tests on several releases run on a sample, unless --every-release is given or a pattern has an @.\n"
    "A pattern that matches no test is an error, and so is a skip if TEST_NO_SKIPS=1.\n";

static struct test *tests, **last_test = &tests;
static struct job here[MAX_JOBS], emulated[MAX_JOBS];
static size_t here_count, emulated_count;
static char **patterns;
static unsigned places = EVERY_HOST | ON_EFA | ANY_RDMA;
static bool in_guest, every_release;

void add_test(struct test *test)
{
    *last_test = test;
    last_test = &test->next;
}

static bool matches(const char *pattern, const char *name)
{
    if (in_guest)
        return strcmp(pattern, name) == 0;
    return fnmatch(text_of("%s*", pattern), name, 0) == 0;
}

static bool is_chosen(const char *name)
{
    for (char **pattern = patterns; *pattern; pattern++)
        if (matches(*pattern, name))
            return true;
    return !*patterns;
}

static void offer(struct job job)
{
    if (!(job.site->place & places) || !is_chosen(job.name))
        return;
    if (here_count == MAX_JOBS || emulated_count == MAX_JOBS)
        abort();
    if (job.site->place & ANY_RDMA && !in_guest)
        emulated[emulated_count++] = job;
    else
        here[here_count++] = job;
}

static char *name_of(const struct test *test, size_t row, const struct site *site)
{
    const char *file = strrchr(test->check.file, '/') + 1;
    const char *label = test->rows ? *(char *const *)((const char *)test->rows + row * test->row_size) : "";
    char *name = text_of("%.*s/%s%s%s%s", (int)strcspn(file, "."), file, test->check.name,
                         test->rows ? "/" : "", label, site->suffix);

    for (char *odd = name; (odd = strpbrk(odd, " '\n"));)
        *odd = '_';
    return name;
}

static bool runs_at(const struct test *test, size_t row, const struct site *site)
{
    if (!(test->places & site->place))
        return false;
    if (every_release)
        return true;
    return (*patterns || !(test->places & SLOW)) && is_in_sample(test, row, site);
}

static void choose_jobs(void)
{
    glob_t units = {0};
    struct stat file;

    glob(text_of("%s/tests/unit/*", getenv("BUILD")), 0, NULL, &units);
    for (size_t i = 0; i < units.gl_pathc; i++) {
        char *path = units.gl_pathv[i];
        if (!stat(path, &file) && S_ISREG(file.st_mode) && file.st_mode & S_IXUSR)
            offer((struct job){text_of("unit%s", strrchr(path, '/')), .site = &sites[0], .executable = path});
    }
    for (const struct test *test = tests; test; test = test->next)
        for (size_t row = 0; row < test->row_count; row++)
            for (const struct site *site = sites; site->place; site++)
                if (runs_at(test, row, site))
                    offer((struct job){name_of(test, row, site), test, (int)row, site, NULL});
}

static bool matches_a_job(const char *pattern, const struct job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (matches(pattern, jobs[i].name))
            return true;
    return false;
}

/* Names each pattern that chose nothing, since a renamed test would otherwise drop out of a list unseen. */
static bool every_pattern_matches(void)
{
    bool all = true;

    for (char **pattern = patterns; *pattern; pattern++) {
        if (matches_a_job(*pattern, here, here_count) || matches_a_job(*pattern, emulated, emulated_count))
            continue;
        fprintf(stderr, "run: no test matches %s\n", *pattern);
        all = false;
    }
    return all;
}

/* Prints the closing line and returns the runner's exit status. */
static int close_run(void)
{
    const bool forbidden_skips = tally(SKIPPED) > 0 && skips_are_forbidden();

    if (forbidden_skips)
        puts("This run fails, since TEST_NO_SKIPS=1 and a test was skipped.");
    printf("%ld passed, %ld failed, %ld skipped\n", tally(PASSED), tally(FAILED), tally(SKIPPED));
    return tally(FAILED) > 0 || forbidden_skips;
}

/* The caller's own settings for fimrc and libfabric must not reach the tests. */
static void clean_environment(void)
{
    for (size_t i = 0; environ[i];) {
        const char *entry = environ[i];
        bool ours = !strncmp(entry, "FIMRC_", 6) || (!strncmp(entry, "FI_", 3) && !in_guest) ||
                    !strncmp(entry, "LD_PRELOAD=", 11) || !strncmp(entry, "MAKE", 4) ||
                    !strncmp(entry, "EFA_", 4);
        if (!ours || unsetenv(text_of("%.*s", (int)strcspn(entry, "="), entry)))
            i++;
    }
}

static void set_environment(void)
{
    const char *build = dirname(dirname(realpath("/proc/self/exe", NULL)));
    const char *named = getenv("LIBFABRIC2"), *cache = getenv("TEST_CACHE");

    clean_environment();
    cache = cache && *cache ? text_of("%s", cache) : text_of("%s/cache", build);
    const char *prefix = named && *named ? text_of("%s", named) : text_of("%s/conda", cache);
    if (access(text_of("%s/lib/libfabric.so.1", prefix), R_OK))
        unsetenv("LIBFABRIC2");
    else
        setenv("LIBFABRIC2", realpath(prefix, NULL), 1);
    setenv("TEST_CACHE", cache, 1);
    setenv("ROOT", SOURCE_ROOT, 1);
    setenv("BUILD", build, 1);
    setenv("LIBFIMRC", text_of("%s/libfimrc.so", build), 1);
    setenv("PLUGINS", text_of("%s/tests/plugins", build), 1);
    setenv("FI_PROVIDER_PATH", text_of("%s/tests/provider", build), 1);
    setenv("PATH", text_of("%s/tests/programs:%s:%s", build, build, getenv("PATH")), 1);
    /*
     * The PSM libraries that Debian's libfabric links would leave backtrace files and hide a crash's signal.
     */
    setenv("IPATH_NO_BACKTRACE", "1", 1);
    setenv("HFI_NO_BACKTRACE", "1", 1);
}

static void reap(void)
{
    int status;

    if (wait(&status) > 0 && status)
        record(FAILED, "runner", "a job ended without a result");
}

static bool is_new_worker(void)
{
    pid_t worker = fork();

    if (worker < 0)
        record(FAILED, "runner", "cannot fork");
    return !worker;
}

static void run_jobs(int workers)
{
    int busy = emulated_count > 0;

    if (emulated_count && is_new_worker()) {
        run_in_machine(emulated, emulated_count);
        _exit(0);
    }
    /* The machine's ranks spin while they wait for each other, so with few cores it runs best alone. */
    for (; busy && workers <= FEW_WORKERS; busy--)
        reap();
    workers += busy;
    for (size_t i = 0; i < here_count; i++, busy++) {
        for (; busy >= workers; busy--)
            reap();
        if (is_new_worker()) {
            run_job(&here[i]);
            _exit(0);
        }
    }
    while (busy--)
        reap();
}

/* Most tests spend their time asleep, so there is one more worker than there are cores. */
static int default_workers(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);

    if (memlock_is_tight())
        return 1; /* io_uring charges all of a user's processes to one limit */
    return count < MAX_WORKERS ? count + !in_guest : MAX_WORKERS;
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {{"host", 0, NULL, 'H'},          {"rdma", 0, NULL, 'R'},
                                          {"guest", 0, NULL, 'G'},         {"list", 0, NULL, 'L'},
                                          {"every-release", 0, NULL, 'E'}, {0}};
    int workers = 0;
    bool list = false;

    for (int flag; (flag = getopt_long(argc, argv, "j:", flags, NULL)) != -1;) {
        if (flag == '?') {
            fputs(usage, stderr);
            return 2;
        }
        places = flag == 'H' ? EVERY_HOST | ON_EFA : flag == 'R' || flag == 'G' ? ANY_RDMA : places;
        in_guest |= flag == 'G';
        every_release |= flag == 'E';
        list |= flag == 'L';
        workers = flag == 'j' ? (int)strtol(optarg, NULL, 10) : workers;
    }
    patterns = argv + optind;
    for (char **pattern = patterns; *pattern; pattern++)
        every_release |= strchr(*pattern, '@') != NULL;
    set_environment();
    choose_jobs();
    if (!every_pattern_matches())
        return 2;
    if (list) {
        for (size_t i = 0; i < here_count + emulated_count; i++)
            puts(i < here_count ? here[i].name : emulated[i - here_count].name);
        return 0;
    }
    start_tally();
    run_jobs(workers > 0 ? workers : default_workers());
    return close_run();
}
