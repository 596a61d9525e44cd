/* fimrc run, doctor and options, and preload.env. */
#include "tests/harness/harness.h"

#include <stdlib.h>

#define HITS "hits        9    90%"

TEST(run_shows_hits_and_passes_on_the_exit_status, ANY_HOST)
{
    struct run run = run_plain("fimrc run -- workload leaves");
    EXPECT_THAT(run.status, ==, 42);
    EXPECT_CONTAINS(run.err, HITS);
}

TEST(run_execs_and_keeps_the_preloads_and_settings_that_it_finds, HOST)
{
    struct run run = passes(run_shell(
        "export LD_PRELOAD='libm.so.6 libdl.so.2' FIMRC_STATS=mine PARENT=$$; exec fimrc run fimrc run "
        "--max-bytes '1 G' --no-widen --sites --remote=read --observe sh -c "
        "'[ $$ = $PARENT ] && echo $LD_PRELOAD $FIMRC_STATS $FIMRC_MAX_BYTES $FIMRC_WIDEN "
        "$FIMRC_SITES $FIMRC_REMOTE $FIMRC_MODE $0' --help"));
    EXPECT_TEXT(run.out, text_of("%s:libm.so.6:libdl.so.2 mine 1 G no yes read observe --help\n",
                                 realpath(getenv("LIBFIMRC"), NULL)));
}

static const struct {
    const char *name, *arguments;
    int status;
    const char *message;
} mistakes[] = {
    {"no_command", "", 2, "Usage: fimrc"},
    {"unknown_command", "rum", 2, "\"rum\" is not a command"},
    {"no_program", "run --sites", 2, "no program"},
    {"unknown_flag", "run --maxbytes 1G true", 2, "did you mean --max-bytes?"},
    {"bad_value", "run --max-bytes lots true", 2, "\"lots\" is not valid: expected auto"},
    {"missing_value", "run --stats -- true", 2, "--stats needs a value"},
    {"missing_program", "run ./absent", 127, "cannot run ./absent: No such file"},
    {"not_a_program", "run /dev/null", 126, "Permission denied"},
    {"no_reports", "report", 2, "no file or folder"},
    {"empty_folder", "report .", 1, "holds no .json file"},
    {"two_forms", "report --json --html .", 2, "only one of"},
};

TEST_EACH(a_mistake_is_named, HOST, mistakes)
{
    struct run run = run_plain("fimrc %s", mistakes[row].arguments);
    EXPECT_THAT(run.status, ==, mistakes[row].status);
    EXPECT_CONTAINS(run.err, mistakes[row].message);
}

TEST(run_warns_of_programs_that_no_preload_reaches, HOST)
{
    passes(run_shell("echo 'int main(void) { return 0; }' | cc -static -x c -o alone - && cp /bin/true "
                     "raised && chmod u+s raised"));
    EXPECT_CONTAINS(passes(run_shell("PATH=.:$PATH fimrc run alone")).err, "alone is statically linked");
    EXPECT_CONTAINS(passes(run_plain("fimrc run ./raised")).err, "./raised is setuid");
    EXPECT_TEXT(passes(run_plain("fimrc run true")).err, "");
}

TEST(the_library_is_found_through_links_and_in_a_path_with_spaces, HOST)
{
    passes(run_shell("mkdir -p 'my tools/build' && cp $BUILD/fimrc $LIBFIMRC 'my tools/build' && "
                     "cp $ROOT/preload.env 'my tools' && ln -s 'my tools/build/fimrc' link"));
    EXPECT_CONTAINS(passes(run_plain("./link run workload cycle")).err, HITS);
    EXPECT_CONTAINS(passes(run_shell(". 'my tools/preload.env' && workload cycle")).err, HITS);
}

/* The agent stands in for ssh: it starts the other host's daemon here, with a fresh environment. */
static const struct {
    const char *name, *before, *after;
} sides[] = {
    {"before", "fimrc run --stats reports/ --", ""},
    {"before_with_an_env_list", "env OMPI_MCA_mca_base_env_list=HOME fimrc run --stats reports/ --", ""},
    {"after", "", "$BUILD/fimrc run --stats reports/ --"},
};

TEST_EACH(run_works_on_either_side_of_mpirun, HOST, sides)
{
    need("mpirun.openmpi");
    need("ip");
    if (run_plain("unshare -rn true").status != 0)
        skip("no network namespace can be made here");
    passes(run_shell(
        "printf '#!/bin/sh\\nshift; exec env -i PATH=$PATH HOME=$PWD FI_PROVIDER_PATH=$FI_PROVIDER_PATH "
        "FI_PIN_PAGES=no sh -c \"$*\"' >agent; chmod +x agent; export HOME=$PWD; "
        "unshare -rn sh -c 'ip link set lo up && exec \"$@\"' - %s mpirun.openmpi --allow-run-as-root "
        "--oversubscribe --bind-to none --mca oob_tcp_if_include lo --mca plm_rsh_agent $PWD/agent "
        "--host 127.0.0.2:2 -n 1 %s workload cycle : --host 127.0.0.2:2 -n 1 %s workload cycle",
        sides[row].before, sides[row].after, sides[row].after));
    struct run run = passes(run_plain("fimrc report reports"));
    EXPECT_CONTAINS(run.out, "2 processes");
    EXPECT_CONTAINS(run.out, "hits       18");
}

TEST(doctor_passes_with_no_rdma_device, EVERY_HOST)
{
    struct run run = passes(run_shell("FI_PROVIDER=pin,tcp TMPDIR=$PWD fimrc doctor && ls -A >&2"));
    EXPECT_CONTAINS(run.out, place == HOST_2 ? "ok    libfabric    2." : "libfabric    ");
    EXPECT_CONTAINS(run.out, "tcp: cached, but it pins nothing");
    EXPECT_CONTAINS(run.out, "ok    live test    a buffer was reused, and dropped once freed");
    EXPECT_CONTAINS(run.out, " memlock ");
    EXPECT_TEXT(run.err, "");
}

TEST(doctor_shows_the_device_and_what_happens_on_verbs, RDMA)
{
    struct run run = passes(run_plain("FI_PROVIDER=verbs fimrc doctor"));
    EXPECT_CONTAINS(run.out, "rxe0: up to ");
    EXPECT_CONTAINS(run.out, "verbs: cached in place of its own cache");
    EXPECT_CONTAINS(run.out, "ok    live test");
}

TEST(doctor_warns_and_says_what_to_do, HOST)
{
    struct run run = passes(run_plain("FI_PROVIDER=tcp FIMRC_PROVIDERS=^tcp FIMRC_WIDEN=maybe workload "
                                      "without_userfaultfd 'fimrc doctor'"));
    EXPECT_CONTAINS(run.out, "warn  userfaultfd  unavailable");
    EXPECT_CONTAINS(run.out, "FIMRC_USERFAULTFD=yes");
    EXPECT_CONTAINS(run.out, "warn  options");
    EXPECT_CONTAINS(run.out, "tcp: passed through");
    EXPECT_CONTAINS(run.out, "warn  live test    not run");
}

static const struct {
    const char *name, *library, *message;
} unsafe[] = {
    {"missing_library", "true", "cannot find libfimrc.so"},
    {"damaged_library", "echo damaged >libfimrc.so", "the library did not report"},
    {"stale_cache", "cp $PLUGINS/claims_stale_hits.so libfimrc.so",
     "released memory was served from the cache"},
};

TEST_EACH(doctor_fails_where_fimrc_cannot_work_safely, HOST, unsafe)
{
    struct run run =
        run_shell("cp $BUILD/fimrc . && %s && FI_PROVIDER=tcp ./fimrc doctor", unsafe[row].library);
    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.out, unsafe[row].message);
}

TEST(options_shows_the_values_in_force, HOST)
{
    EXPECT_CONTAINS(passes(run_plain("FIMRC_MAX_BYTES='2048 MiB' fimrc options")).out,
                    "FIMRC_MAX_BYTES=2G  (the default is auto)\n");
    EXPECT_THAT(run_plain("FIMRC_FREE=later fimrc options").status, ==, 1);
}

TEST(a_setuid_program_ignores_the_variables_and_stays_off, HOST)
{
    if (run_shell("cp $BUILD/fimrc /usr/bin/id . && chown 65534 fimrc id && chmod u+s fimrc id && ./id | "
                  "grep euid=65534")
            .status != 0)
        skip("no setuid program can be made here");
    struct run run = passes(run_plain("FIMRC_MODE=cache FIMRC_STATS=/dev/null ./fimrc options"));
    EXPECT_CONTAINS(run.out, "FIMRC_MODE=off");
    EXPECT_CONTAINS(run.out, "FIMRC_STATS=off");
}

TEST(every_command_has_help_and_there_is_a_version, HOST)
{
    passes(run_shell("for c in '' run report doctor options; do fimrc $c --help | grep -q \"^Usage: fimrc "
                     "$c\" || exit; done"));
    EXPECT_TEXT(passes(run_plain("fimrc --version")).out, "fimrc " FIMRC_VERSION "\n");
}

TEST(colour_is_only_for_a_terminal_that_wants_it, HOST)
{
    need("script");
    EXPECT(
        strchr(passes(run_plain("TERM=xterm NO_COLOR= script -qec 'fimrc options' /dev/null")).out, '\033'));
    EXPECT(!strchr(passes(run_plain("TERM=xterm NO_COLOR=1 script -qec 'fimrc options' /dev/null")).out,
                   '\033'));
    EXPECT(!strchr(passes(run_plain("TERM=xterm NO_COLOR= fimrc options")).out, '\033'));
}

TEST(the_documents_list_the_options_as_the_table_has_them, HOST)
{
    EXPECT_CONTAINS(read_file(text_of("%s/preload.env", getenv("ROOT"))),
                    passes(run_plain("fimrc options --env")).out);
    EXPECT_CONTAINS(read_file(text_of("%s/docs/options.md", getenv("ROOT"))),
                    passes(run_plain("fimrc options --markdown")).out);
}

static const char *const shells[] = {"bash", "zsh", "dash"};

TEST_EACH(preload_env_keeps_what_is_set_and_is_harmless_twice, HOST, shells)
{
    need(shells[row]);
    passes(run_shell("mkdir -p tree/build && cp $ROOT/preload.env tree"));
    const char *source = strcmp(shells[row], "dash") == 0 ? "cd $SCRATCH/tree; . ./preload.env"
                                                          : "cd $SCRATCH; . tree/preload.env";

    struct run run = passes(run_plain("%s -uc '%s; echo $? ${LD_PRELOAD-none}'", shells[row], source));
    EXPECT_CONTAINS(run.err, "libfimrc.so is not built: run make");
    EXPECT_TEXT(run.out, "1 none\n");

    passes(run_shell("cp $LIBFIMRC tree/build"));
    EXPECT_CONTAINS(passes(run_plain("%s -euc '%s; cd /; workload cycle'", shells[row], source)).err, HITS);
    run = passes(run_plain("LD_PRELOAD=libm.so.6 FIMRC_STATS=off %s -euc '%s; %s; echo $LD_PRELOAD "
                           "$FIMRC_STATS ${fimrc_folder-}'",
                           shells[row], source, source));
    EXPECT_TEXT(run.out, text_of("%s/build/libfimrc.so:libm.so.6 off\n", realpath("tree", NULL)));
}
