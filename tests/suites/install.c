/* Each way of installing, from a copy of the sources that is deleted before the result is used. */
#include "tests/harness/harness.h"

#include <stdlib.h>
#include <unistd.h>

#define MAKE "env -u MAKEFLAGS -u MAKELEVEL -u BUILD make -s CFLAGS=-O0 "
#define UNPACK                                                                                               \
    MAKE "-C $ROOT BUILD=$PWD dist && mkdir source && tar xf fimrc-*.tar.gz -C source --strip-components=1 " \
         "&& "

static struct run run_slowly(const char *script)
{
    setenv("SCRIPT", script, 1);
    return passes(run_plain("TIMEOUT=400 bash -euc \"$SCRIPT\""));
}

static const struct {
    const char *name, *tool, *script;
} ways[] = {
    {"tarball", "tar", UNPACK MAKE "-C source install DESTDIR=$PWD/root PREFIX=/usr"},
    {"git_url", "git",
     "[ -e $ROOT/.git ] && git -C $ROOT rev-parse HEAD || { echo git cannot read the sources; exit 77; }; "
     "git clone -q --depth 1 "
     "file://$ROOT source && " MAKE
     "-C source install PREFIX=$PWD/root/usr LIBDIR=$PWD/root/usr/lib64/fimrc"},
    {"deb", "dpkg-shlibdeps",
     UNPACK MAKE "-C source deb && dpkg-deb -f source/build/*.deb Depends | grep libjansson && dpkg-deb -x "
                 "source/build/*.deb root"},
};

TEST_EACH(an_installed_fimrc_shows_hits_to_a_user_who_is_not_root, HOST | SLOW, ways)
{
    need(ways[row].tool);
    run_slowly(ways[row].script);
    passes(run_shell("test -f root/usr/include/fimrc.h && ls root/usr/share/man/man3/fimrc.3* && find root "
                     "-name fimrc.pc | grep pkgconfig"));
    EXPECT_CONTAINS(
        passes(run_shell("rm -r source; FI_PROVIDER_PATH= root/usr/bin/fimrc run through_handle shm")).err,
        "hits        8");
    /* The test's own folder may be closed to other users. */
    struct run run = passes(run_shell(
        "home=$(mktemp -d -p /tmp); trap 'rm -r $home' EXIT; cp -a root $(command -v workload) "
        "$home; "
        "chmod a+rx $home $home/workload; cd $home; PROVIDER=tcp %s root/usr/bin/fimrc run ./workload cycle",
        geteuid() ? "" : "setpriv --reuid=65534 --regid=65534 --clear-groups"));
    EXPECT_CONTAINS(run.err, "hits        9");
}

/* These install the build under test. The copy keeps its times, so nothing is compiled again. */
#define MAKE_COPY                                                                                            \
    "mkdir copy && cp -a $BUILD/{lib,command,man,fimrc,fimrc-hook,libfimrc.so} copy && make_it() { " MAKE    \
    "-C $ROOT BUILD=$PWD/copy \"$@\"; }; "

TEST(uninstall_removes_all_that_install_made, HOST)
{
    struct run run = run_slowly(
        MAKE_COPY "make_it install DESTDIR=\"$PWD/a stage\" PREFIX=/opt/x; find 'a stage' -type f; "
                  "grep -h fimrc_folder=./ 'a stage/opt/x/share/fimrc/preload.env'; "
                  "make_it uninstall DESTDIR=\"$PWD/a stage\" PREFIX=/opt/x; find 'a stage' -type f -o -name "
                  "'*fimrc*' >&2");
    EXPECT_CONTAINS(run.out, "a stage/opt/x/share/man/man1/fimrc.1\n");
    EXPECT_CONTAINS(run.out, "a stage/opt/x/share/doc/fimrc/docs/options.md\n");
    EXPECT_CONTAINS(run.out, "fimrc_folder='/opt/x/lib'\n");
    EXPECT_TEXT(run.err, "");
}

TEST(the_installed_preload_env_works_from_anywhere_even_in_sh, HOST)
{
    struct run run =
        run_slowly(MAKE_COPY "make_it install PREFIX=\"$PWD/R&D tools\"; rm -r copy; "
                             "sh -c '. \"./R&D tools/share/fimrc/preload.env\"; workload cycle'");
    EXPECT_CONTAINS(run.err, "hits        9");
}

TEST(the_installed_example_builds_with_pkg_config, HOST)
{
    struct run run = run_slowly(
        MAKE_COPY "top=\"$PWD/R&D tools\"; make_it install PREFIX=\"$top\"; rm -r copy; "
                  "export PKG_CONFIG_PATH=$top/lib/pkgconfig; cp \"$top/share/doc/fimrc/examples/pool.c\" .; "
                  "eval \"cc pool.c $(pkg-config --cflags --libs 'fimrc >= 0.1' libfabric)\"; "
                  "\"$top/bin/fimrc\" run ./a.out");
    EXPECT_TEXT(run.out, "96 hits\n");
}

/* A system has either Environment Modules or Lmod. Each prints the commands that `module load` would run. */
static void need_modules(void)
{
    static const char lmod[] = "/usr/share/lmod/lmod/libexec/lmod";
    const char *command = access(lmod, X_OK) == 0 ? lmod : "modulecmd";

    need(command);
    setenv("MODULE_COMMAND", command, 1);
}

#define LOAD_MODULE "eval \"$(MODULEPATH=$top/share/modulefiles $MODULE_COMMAND sh load fimrc)\"; "

TEST(the_module_file_finds_the_command_and_preloads_nothing, HOST)
{
    need_modules();
    struct run run =
        run_slowly(MAKE_COPY "top=$PWD/tools; make_it install PREFIX=\"$top\"; " LOAD_MODULE
                             "echo \"${LD_PRELOAD-none}\"; command -v fimrc; pkg-config --exists fimrc");

    EXPECT_TEXT(run.out, text_of("none\n%s/tools/bin/fimrc\n", getcwd(NULL, 0)));
}

TEST(a_relocatable_tree_names_no_folder_in_full, HOST)
{
    need_modules();
    struct run run = run_slowly(
        MAKE_COPY "make_it install PREFIX=$PWD/first RELOCATABLE=1; top=$PWD/moved; mv first $top; rm -r "
                  "copy; " LOAD_MODULE "[ $(command -v fimrc) = $top/bin/fimrc ]; "
                  "cc $top/share/doc/fimrc/examples/pool.c $(pkg-config --cflags --libs fimrc libfabric); "
                  ". $top/share/fimrc/preload.env; ./a.out");

    EXPECT_TEXT(run.out, "96 hits\n");
}

TEST(the_manual_formats_cleanly_and_lists_every_option, HOST)
{
    need("groff");
    struct run run = passes(run_shell(
        "cat $BUILD/man/fimrc.[137] | groff -ww -man -Tascii -P-cbou >manual && ! grep @VERSION manual && "
        "for name in $(fimrc options | grep -o '^FIMRC[A-Z_]*'); do grep -q \"$name (default\" manual || "
        "exit; done"));
    EXPECT_TEXT(run.err, "");
}
