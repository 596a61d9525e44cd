/* What a suite in tests/suites uses: tests that register themselves, skips, and programs run as users do. */
#ifndef TESTS_HARNESS_HARNESS_H
#define TESTS_HARNESS_HARNESS_H

#include "tests/harness/expect.h"
#include "tests/harness/random.h"

#include <check.h>
#include <jansson.h>
#include <stdbool.h>

/* Where a test runs. It runs, and counts, once in each place. */
enum place {
    HOST = 1,      /* with the system's libfabric */
    HOST_2 = 2,    /* with libfabric 2.x */
    RDMA = 4,      /* in the emulated soft-RoCE machine */
    RDMA_2 = 8,    /* there, with libfabric 2.x */
    EFA = 16,      /* on the stand-in EFA device, with the system's libfabric */
    EFA_2 = 32,    /* on it, with libfabric 2.x */
    DIRECT_2 = 64, /* on it, with the efa-direct fabric of libfabric 2.x */
    /* Each of these is several places: one for each release between the system's and the newest. */
    HOST_BETWEEN = 128,
    EFA_BETWEEN = 256,
    DIRECT_BETWEEN = 512,
    SLOW = 1024, /* This is no place. Such a test runs only when it is named, or under --every-release. */

    ANY_HOST = HOST | HOST_2,
    ANY_RDMA = RDMA | RDMA_2,
    ANY_EFA = EFA | EFA_2,
    EVERY_HOST = ANY_HOST | HOST_BETWEEN,
    EVERY_EFA = ANY_EFA | EFA_BETWEEN,
    EVERY_DIRECT = DIRECT_2 | DIRECT_BETWEEN,
    ON_EFA = EVERY_EFA | EVERY_DIRECT,
};

struct test {
    TTest check;
    unsigned places;
    const void *rows; /* each begins with its name, a string */
    size_t row_size, row_count;
    struct test *next;
};

void add_test(struct test *test);

#define DEFINE_TEST(name, places, rows, row_size, row_count)                                                 \
    static void test_##name(int row);                                                                        \
    __attribute__((constructor)) static void add_##name(void)                                                \
    {                                                                                                        \
        static struct test test = {                                                                          \
            {#name, test_##name, __FILE__, __LINE__}, places, rows, row_size, row_count, NULL};              \
        add_test(&test);                                                                                     \
    }                                                                                                        \
    static void test_##name(int row)

#define TEST(name, places) DEFINE_TEST(name, places, NULL, 0, 1)
/* One test for each row of an array of strings, or of structs that begin with one. The body gets `row`. */
#define TEST_EACH(name, places, rows)                                                                        \
    DEFINE_TEST(name, places, rows, sizeof(rows)[0], sizeof(rows) / sizeof(rows)[0])

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

extern enum place place; /* of the running test */

/* The release of libfabric in this place: libfabric_release() >= RELEASE(2, 2). */
#define RELEASE(major, minor) ((major)*100 + (minor))
int libfabric_release(void);

PRINTF_LIKE _Noreturn void skip(const char *format, ...);
/* Adds a line under the test's result, for a figure that it measured. */
PRINTF_LIKE void note(const char *format, ...);
/* Skips unless the command is on PATH, or the absolute path exists. */
void need(const char *command_or_path);

/* Whether this user may pin only a few MiB, as most may but root. */
bool memlock_is_tight(void);

/* Each test is a process of its own, so nothing that these functions return has to be freed. */
struct run {
    const char *command;
    int status;     /* the exit status, or 128 plus the signal */
    bool timed_out; /* and was killed */
    char *out, *err;
    json_t *report; /* fimrc's report, or NULL if it wrote none */
    long pins;      /* real registrations on the stand-in EFA device, by all of the run's processes */
};

/*
 * Runs "NAME=value ... program argument ...", split and expanded as by a shell but with no shell in between,
 * in the test's own empty directory. TIMEOUT=seconds replaces the limit of 60, which emulation multiplies
 * by 5. PATH begins with the test programs and the build directory. The environment also has ROOT, BUILD,
 * PLUGINS, LIBFIMRC, SCRATCH and FI_PROVIDER_PATH, and LIBFABRIC2 (a prefix) when there is one. A program
 * that exits 77 skips the test, with what it printed on stderr as the reason. In the EFA places
 * the stand-in device, $EFA_DEVICE, is added to the end of LD_PRELOAD, and EFA_FABRIC is efa or efa-direct.
 */
PRINTF_LIKE struct run run_plain(const char *format, ...);
/*
 * The same, after LD_PRELOAD=$LIBFIMRC and FIMRC_STATS=(a new .json file); the command may set either again.
 */
PRINTF_LIKE struct run run_preloaded(const char *format, ...);
/* Runs a bash script, with no preload. */
PRINTF_LIKE struct run run_shell(const char *format, ...);

/* Fails the test, showing the command and its output, unless it exited 0. Returns the run. */
#define passes(run) passes_at(run, __FILE__, __LINE__)
struct run passes_at(struct run run, const char *file, int line);

/* An integer in a report: counter(run.report, "totals.hits"), "misses.freed", "bypasses.stack". */
long long counter(const json_t *report, const char *path);
#define EXPECT_COUNTER(run, path, relation, value) EXPECT_THAT(counter((run).report, path), relation, value)

PRINTF_LIKE char *text_of(const char *format, ...);
/* A whole file, or NULL if it cannot be opened. */
char *read_file(const char *path);

#endif
