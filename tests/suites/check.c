/*
 * fimrc check: on each provider, between two hosts, against libraries with a defence removed, and its errors.
 */
#include "tests/harness/harness.h"
#include "tests/suites/network.h"

#include <stdlib.h>
#include <unistd.h>

#define LONG_RUN "TIMEOUT=200 "

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "(null)";
}

static json_t *result_of(struct run run, int status)
{
    json_t *result = json_loads(run.out, 0, NULL);

    EXPECT_MSG(result && run.status == status, "status %d:\n%s%s", run.status, run.out, run.err);
    return result;
}

static const char *verdict(const json_t *result, const char *id)
{
    return text_at(json_object_get(json_object_get(result, "cases"), id), "verdict");
}

/* A pass means something only if fimrc served requests, and the cases were not skipped. */
static void expect_a_real_pass(const json_t *result, const char *provider)
{
    static const char *const ids[] = {"reuse",   "free",   "free_large",  "munmap",    "map_over",
                                      "madvise", "mremap", "around_libc", "late_read", "close"};

    EXPECT_TEXT(text_at(result, "result"), "passed");
    EXPECT_CONTAINS(text_at(result, "provider"), provider);
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
        const char *word = verdict(result, ids[i]);

        EXPECT_MSG(!strcmp(word, "ok") || !strcmp(word, "better"), "%s is %s", ids[i], word);
        EXPECT_THAT(counter(result, text_of("cases.%s.with.hits", ids[i])), >, 0);
        EXPECT_THAT(counter(result, text_of("cases.%s.without.requests", ids[i])), ==, 0);
    }
    EXPECT_THAT(counter(result, "cases.1M.without.first_ns"), >, 0);
    EXPECT_THAT(counter(result, "cases.1M.with.hits"), >, 0);
}

/* libfabric's first offer would be the other interface. */
TEST(it_passes_on_tcp_and_keeps_to_the_loopback_interface, ANY_HOST)
{
    const json_t *result =
        result_of(run_isolated("ip link add name one type veth peer name other && ip link set other up && "
                               "ip address add 10.77.1.1/24 dev one && ip link set one up && "
                               "FI_PROVIDER=tcp,ofi_rxm fimrc check --json"),
                  0);

    expect_a_real_pass(result, "tcp");
    EXPECT_TEXT(text_at(result, "domain"), "lo");
    EXPECT_TEXT(verdict(result, "late_write"), "ok");
    EXPECT_TEXT(verdict(result, "unpin"), "skipped");
}

/* On 1.17 the provider itself crashes at a write with a dead key. */
TEST(it_passes_on_efa_and_skips_what_the_provider_does_not_survive, ANY_EFA)
{
    const json_t *result = result_of(run_plain(LONG_RUN "fimrc check --provider efa --json"), 0);

    expect_a_real_pass(result, "efa");
    EXPECT_TEXT(verdict(result, "late_write"), place == EFA ? "skipped" : "ok");
}

TEST(it_passes_on_soft_roce_and_shows_what_libfabrics_own_cache_gets_wrong, RDMA_2 | SLOW)
{
    const json_t *result = result_of(run_plain(LONG_RUN "fimrc check --provider verbs --json"), 0);

    expect_a_real_pass(result, "verbs");
    EXPECT_TEXT(verdict(result, "unpin"), "better");
    EXPECT_TEXT(verdict(result, "around_libc"), "better");
}

static const struct {
    const char *name, *worse[3], *unharmed;
} mutants[] = {
    {"invalidation", {"free_large", "munmap", "around_libc"}, "late_write"},
    {"revocation", {"late_read", "late_write"}, "munmap"},
};

TEST_EACH(it_fails_for_a_library_without, EFA_2, mutants)
{
    passes(run_shell("cp $BUILD/fimrc $BUILD/tests/mutants/%s/libfimrc.so .", mutants[row].name));

    const json_t *result = result_of(run_plain(LONG_RUN "./fimrc check --provider efa --json"), 1);
    EXPECT_TEXT(text_at(result, "result"), "worse");
    for (size_t i = 0; i < 3 && mutants[row].worse[i]; i++)
        EXPECT_TEXT(verdict(result, mutants[row].worse[i]), "worse");
    EXPECT_TEXT(verdict(result, mutants[row].unharmed), "ok");
}

#define LIBRARY_THAT(statement)                                                                              \
    "echo '__attribute__((constructor)) void start(void) { " statement "; }' | "                             \
    "cc -shared -fPIC -include stdio.h -include stdlib.h -include unistd.h -x c - -o "

TEST(it_fails_for_a_library_that_crashes_and_shows_its_last_words, HOST_2)
{
    passes(run_shell("cp $BUILD/fimrc . && " LIBRARY_THAT("fputs(\"oops\", stderr); abort()") "libfimrc.so"));

    struct run run = run_plain("./fimrc check --provider tcp");
    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.out, "with fimrc: crashed (Aborted): oops\n");
}

/*
 * Each namespace has one end of a veth pair. The caller starts first, and must keep trying. libfabric offers
 * an interface only once the kernel has marked it as running, which can take a second.
 */
TEST(it_passes_between_a_listener_and_a_caller_in_two_network_namespaces, HOST_2)
{
    struct run run = run_isolated(
        "unshare -n sh -c 'touch apart; until ip link set far up 2>/dev/null; do sleep 0.05; done; "
        "  ip link set lo up; ip address add 10.77.1.2/24 dev far; "
        "  until [ -e running ]; do sleep 0.05; done; "
        "  fimrc check --listen 10.77.1.2:7001 2>listener; echo status $? >>listener' & "
        "until [ -e apart ]; do sleep 0.05; done; ip link add name near type veth peer name far netns $! && "
        "ip address add 10.77.1.1/24 dev near && ip link set near up && "
        "{ { until ip link show near | grep -q 'state UP'; do sleep 0.05; done; touch running; } & } && "
        "fimrc check --provider tcp --json --call 10.77.1.2:7001; status=$?; wait; exit $status");
    const json_t *result = result_of(run, 0);

    expect_a_real_pass(result, "tcp");
    EXPECT_TEXT(text_at(result, "domain"), "near");
    EXPECT(json_is_string(json_object_get(result, "peer_host")));
    EXPECT_CONTAINS(read_file("listener"), "listening on 10.77.1.2, port 7001");
    EXPECT_CONTAINS(read_file("listener"), "the caller's check passed\nstatus 0");
}

static const struct {
    const char *name, *launcher;
} launchers[] = {
    {"open_mpi",
     "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo"},
    {"mpich", "$LIBFABRIC2/bin/mpiexec.hydra -launcher fork -iface lo -hosts 127.0.0.1"},
};

/* The launcher keeps the system's libraries, and only the tasks get libfabric 2.x. */
TEST_EACH(two_tasks_print_one_table_and_leave_no_file_under, HOST_2, launchers)
{
    need("mpirun.openmpi");

    struct run run = passes(run_isolated("mkdir here && cd here && env -u LD_LIBRARY_PATH %s -n 2 env "
                                         "LD_LIBRARY_PATH=$LD_LIBRARY_PATH fimrc check --provider tcp",
                                         launchers[row].launcher));
    const char *conclusion = strstr(run.out, "\nPassed: fimrc made no case worse");

    EXPECT_CONTAINS(run.out, "with a peer on ");
    EXPECT_CONTAINS(run.out, "ok       late write after a cancel   refused        refused");
    EXPECT(conclusion && !strstr(conclusion + 2, "Passed"));
    EXPECT(!strchr(run.out, '\033') && !strchr(run.err, '\033'));
    EXPECT(rmdir("here") == 0);
}

/* Another copy of fimrc is preloaded and switched off, and the check must see through both. */
TEST(a_terminal_gets_a_progress_line, HOST_2)
{
    need("script");

    struct run run =
        passes(run_preloaded("TERM=xterm FIMRC_MODE=off script -qec 'fimrc check --provider tcp' /dev/null"));
    EXPECT_CONTAINS(run.out, "\r\033[K[1/32] without fimrc: one buffer, used again");
    EXPECT_CONTAINS(run.out, "the check turns it on");
    EXPECT_CONTAINS(run.out, "4 of 8");
}

#define AS_RANK(rank) "PMI_RANK=" #rank " PMI_SIZE=2 "

static const struct {
    const char *name, *script, *message;
} obstacles[] = {
    {"unknown_provider", "fimrc check --provider none",
     "offers no reliable endpoint with RMA on the provider none"},
    {"unknown_domain", "fimrc check --provider tcp --domain none", "in the domain none"},
    {"no_libfabric", "echo damaged >libfabric.so.1; LD_LIBRARY_PATH=. fimrc check", "Install libfabric"},
    {"hung_libfabric",
     LIBRARY_THAT("pause()") "libfabric.so.1; LD_LIBRARY_PATH=. fimrc check --timeout 100ms",
     "hung for 100 ms"},
    {"no_library", "cp $BUILD/fimrc . && ./fimrc check", "cannot find libfimrc.so"},
    {"damaged_library", "cp $BUILD/fimrc . && echo damaged >libfimrc.so && ./fimrc check --provider tcp",
     "did not attach to tcp"},
    {"no_caller", "fimrc check --listen 127.0.0.1 --timeout 100ms",
     "nobody called 127.0.0.1, port 7474, within"},
    {"no_listener", "fimrc check --call '[::1]:9' --timeout ' 100 MS'",
     "no listener answered at ::1, port 9"},
    {"foreign_address", "fimrc check --listen 10.77.1.9", "cannot listen on 10.77.1.9"},
    {"stranger",
     "(until echo 'GET / HTTP/1.0' >/dev/tcp/127.0.0.1/7474; do sleep 0.05; done) & fimrc check --listen "
     "127.0.0.1",
     "is not from this version of fimrc check"},
    {"caller_hangs_up",
     "(until true >/dev/tcp/127.0.0.1/7474; do sleep 0.05; done) & fimrc check --listen 127.0.0.1",
     "the other host closed the connection"},
    {"lone_task", AS_RANK(1) "fimrc check --timeout 100ms", "the other task did not appear"},
    {"missing_folder", AS_RANK(0) "fimrc check --folder none", "cannot write in the folder \"none\""},
    {"three_tasks", "PMI_RANK=0 PMI_SIZE=3 fimrc check", "the launcher started 3"},
    {"bad_port", "fimrc check --call host:99999", "is not an address"},
    {"both_roles", "fimrc check --call a --listen b", "only one of"},
    {"bad_timeout", "fimrc check --timeout never", "--timeout \"never\" is not valid"},
    {"missing_value", "fimrc check --call", "--call needs a value"},
    {"unknown_flag", "fimrc check --jsno", "--jsno is not a flag"},
};

TEST_EACH(it_exits_2_and_says_why_for, HOST_2, obstacles)
{
    struct run run = run_isolated("%s", obstacles[row].script);

    EXPECT_CONTAINS(run.err, obstacles[row].message);
    EXPECT_THAT(run.status, ==, 2);
    EXPECT_TEXT(run.out, "");
}

/* A user namespace takes away the right to ignore the limit. */
TEST(it_names_a_memlock_limit_that_stops_the_provider, EFA_2)
{
    struct run run = run_isolated("ulimit -l 64 && unshare --map-root-user fimrc check --provider efa");

    EXPECT_THAT(run.status, ==, 2);
    EXPECT_CONTAINS(run.err, "the memlock limit is 64 KiB");
}

TEST(the_json_of_a_check_that_could_not_run_has_the_reason_and_the_settings, HOST_2)
{
    const json_t *result =
        result_of(run_shell("FI_ODD=$'a\"b\\\\\\n\\xff' fimrc check --json --provider 'no\"ne'"), 2);

    EXPECT_TEXT(text_at(result, "result"), "not_run");
    EXPECT_CONTAINS(text_at(result, "error"), "no\"ne");
    EXPECT_TEXT(text_at(json_object_get(result, "environment"), "FI_ODD"), "a\"b\\\n\xef\xbf\xbd");
}

TEST(the_command_does_not_link_libfabric, HOST)
{
    EXPECT(!strstr(passes(run_shell("readelf -d $BUILD/fimrc")).out, "libfabric"));
}
