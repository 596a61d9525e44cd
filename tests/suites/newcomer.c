/* What `make demo` and `make test` do on a fresh machine. apt and sudo are stand-ins that only keep a log. */
#include "tests/harness/harness.h"

TEST(the_demo_shows_real_registrations_time_and_the_report, HOST)
{
    passes(run_plain("demo pin 1"));
    struct run run = passes(run_plain("\"$ROOT/scripts/demo\" \"$BUILD\" 300"));

    EXPECT_CONTAINS(run.out, "real registrations    300\n");
    EXPECT_CONTAINS(run.out, "real registrations    3\n");
    EXPECT_CONTAINS(run.out, " ms\n");
    EXPECT_CONTAINS(run.out, "297");
}

TEST(where_io_uring_is_blocked_the_demo_says_so_and_uses_tcp, HOST)
{
    struct run run = passes(run_plain("without_io_uring \"$ROOT/scripts/demo\" \"$BUILD\" 300"));

    EXPECT_CONTAINS(run.out, "io_uring is blocked");
    EXPECT_CONTAINS(run.out, "demo tcp");
    EXPECT_CONTAINS(run.out, "297");
}

/* Runs the installer with nothing on PATH but the basics and the named stand-ins. Only liburing-dev is
 * missing. */
static struct run install(int user, const char *stand_ins)
{
    return passes(run_shell(
        "mkdir bin; for tool in dirname sed xargs sort env echo; do ln -s \"$(type -P $tool)\" bin; done\n"
        "declare -A body=([id]='echo %d' [apt-get]='echo \"apt-get $*\" >>log' [apt-cache]='echo Candidate: "
        "1'\n"
        "  [sudo]='echo sudo >>log; exec \"$@\"' [dpkg-query]='[ \"$4\" != liburing-dev ] && echo ii')\n"
        "for tool in id %s; do printf '#!/bin/sh\\n%%s\\n' \"${body[$tool]}\" >bin/$tool; chmod +x "
        "bin/$tool; done\n"
        "touch log; PATH=$PWD/bin \"$ROOT/scripts/install-packages\" build demo",
        user, stand_ins));
}

TEST(only_what_is_missing_is_installed_and_it_is_named, HOST)
{
    EXPECT_TEXT(install(0, "apt-get apt-cache dpkg-query sudo").out, "Installing with apt: liburing-dev\n");
    EXPECT_CONTAINS(read_file("log"), "install -y --no-install-recommends liburing-dev\n");
    EXPECT(strstr(read_file("log"), "sudo") == NULL);
}

TEST(an_ordinary_user_installs_through_sudo, HOST)
{
    install(1000, "apt-get apt-cache dpkg-query sudo");
    EXPECT_CONTAINS(read_file("log"), "update\nsudo\napt-get ");
}

TEST(without_sudo_the_missing_packages_are_named, HOST)
{
    EXPECT_CONTAINS(install(1000, "apt-get apt-cache dpkg-query").err, "installed: liburing-dev\n");
    EXPECT_TEXT(read_file("log"), "");
}

TEST(without_apt_all_the_packages_are_named, HOST)
{
    struct run run = install(0, "");

    EXPECT_CONTAINS(run.err, " libfabric-dev ");
    EXPECT_CONTAINS(run.err, " liburing-dev");
}

TEST(plain_make_installs_nothing, HOST)
{
    struct run run = passes(run_plain("make -n -C \"$ROOT\" BUILD=\"$SCRATCH\""));

    EXPECT_CONTAINS(run.out, "libfimrc.so");
    EXPECT(!strstr(run.out, "install-packages") && !strstr(run.out, "apt-get"));
}
