/* Promise 6, and the ways in which a process can come to have fimrc and libfabric. */
#include "tests/harness/harness.h"

#include <unistd.h>

static const struct {
    const char *name, *command;
} bystanders[] = {
    {"a thread", "bystander allocates_on_two_threads"},
    {"ls", "ls -l /usr/include/rdma"},
    {"bash", "bash -c 'for i in 1 2 3; do a+=$(ls /); done; echo ${#a}'"},
    {"python3", "/usr/bin/python3 -c 'import json, mmap; mmap.mmap(-1, 1 << 22).close(); "
                "print(len(json.dumps(list(range(200000)))))'"},
    {"gcc", "gcc -O2 -S -o - -D_GNU_SOURCE \"$ROOT/tests/programs/plugins/census.c\""},
};

TEST_EACH(no_output_thread_descriptor_or_handler_appears_in, HOST, bystanders)
{
    const char *command = bystanders[row].command;

    need(text_of("%.*s", (int)strcspn(command, " "), command));
    struct run plain = passes(run_plain("LD_PRELOAD=\"$PLUGINS/census.so\" %s", command));
    const char *expected = read_file("census");
    EXPECT(expected && !unlink("census"));

    struct run preloaded = passes(run_preloaded(
        "LD_PRELOAD=\"$LIBFIMRC:$PLUGINS/census.so\" FIMRC_LOG=debug FIMRC_MAX_BYTES=wrong %s", command));
    EXPECT_TEXT(read_file("census"), expected);
    EXPECT(!strcmp(preloaded.out, plain.out));
    EXPECT_TEXT(preloaded.err, plain.err);
    EXPECT(preloaded.report == NULL);
}

/* Before glibc 2.34, threads and dlopen were parts of libc with files of their own. */
TEST(the_library_needs_libc_alone, HOST)
{
    struct run run = passes(
        run_shell("readelf -d \"$LIBFIMRC\" | awk '/NEEDED/ && !/ld-linux|libpthread|libdl/ {print $NF}'"));

    EXPECT_TEXT(run.out, "[libc.so.6]\n");
}

/* A hook is a name that libc, libfabric or libibverbs defines; jemalloc's are its own. */
TEST(the_library_exports_only_hooks_and_its_api, HOST)
{
    struct run run = passes(
        run_shell("names() { nm -D --defined-only \"$@\" | awk 'NF == 3 && $2 != \"A\" {sub(/@.*/, \"\", "
                  "$3); print $3}' | sort -u; }\n"
                  "names $(for l in c.so.6 fabric.so.1 ibverbs.so.1; do gcc "
                  "-print-file-name=lib$l; done) >theirs\n"
                  "names \"$LIBFIMRC\" >ours; grep -qx munmap ours && grep -qx fi_fabric ours || exit\n"
                  "comm -13 theirs ours | grep -vE "
                  "'^(fimrc_.*|free_sized|free_aligned_sized|s?dallocx|[rx]allocx)$'; true"));

    EXPECT_TEXT(run.out, "");
}

TEST(fi_fabric_is_exported_for_the_current_abi_alone, HOST)
{
    struct run run = passes(run_shell("nm -D --defined-only \"$LIBFIMRC\" | grep -o ' fi_fabric.*'"));

    EXPECT_TEXT(run.out, " fi_fabric@@FABRIC_1.1\n");
}

static const struct {
    const char *name, *command;
} linkages[] = {
    {"directly", "direct"},
    {"indirectly", "indirect"},
    {"under an RTLD_LOCAL plugin", "loader local \"$PLUGINS/fabric_user.so\""},
};

TEST_EACH(a_program_gets_hits_when_it_links_libfabric, EVERY_HOST, linkages)
{
    EXPECT_TEXT(passes(run_plain("%s", linkages[row].command)).out, "real registrations: 10\n");
    struct run run = passes(run_preloaded("%s", linkages[row].command));
    EXPECT_TEXT(run.out, "real registrations: 1\n");
    EXPECT_COUNTER(run, "totals.hits", ==, 9);
}

static const char *const scopes[] = {"local", "global"};

/* A Python wheel bundles its libraries under other names. */
TEST_EACH(a_plugin_keeps_its_own_libibverbs_beside_another_that_is, HOST, scopes)
{
    const char *command =
        text_of("LD_LIBRARY_PATH=. loader verbs ./wheel.so $PLUGINS/verbs_user.so %s", scopes[row]);
    const char *callers = "libibbundl.so.1 libibbundl.so.1 libibverbs.so.1 libibverbs.so.1 ";

    passes(run_shell("rename() { LC_ALL=C sed s/libibverbs.so.1/libibbundl.so.1/g \"$1\"; }\n"
                     "rename \"$(loader finds libibverbs.so.1)\" >libibbundl.so.1 &&\n"
                     "rename \"$PLUGINS/verbs_user.so\" >wheel.so"));
    EXPECT_TEXT(passes(run_plain("%s", command)).out, callers);
    EXPECT_TEXT(passes(run_preloaded("%s", command)).out, callers);
}
