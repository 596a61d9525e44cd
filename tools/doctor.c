#include "tools/doctor.h"

#include "shim/config/options.h"
#include "tools/command.h"
#include "tools/doctor_host.h"
#include "tools/doctor_live.h"
#include "tools/doctor_probe.h"
#include "tools/finding.h"
#include "tools/preload.h"

#include <stdlib.h>
#include <string.h>

static void check_options(void)
{
    if (options_load())
        finding(VERDICT_WARN, "options", "Correct them as the lines on stderr say.",
                "some FIMRC_* variables are mistyped");
    if (options.mode == MODE_OFF || options.mode == MODE_OBSERVE)
        finding(VERDICT_NOTE, "options", "Unset it to cache. The checks below are for cache mode.",
                "FIMRC_MODE here turns caching off");
}

static int examine(void)
{
    char *library = library_find();
    if (library)
        finding(VERDICT_OK, "fimrc", NULL, FIMRC_VERSION ", %s", library);
    else
        finding(VERDICT_FAIL, "fimrc", "Run make, or install fimrc again.", "%s", library_missing());
    check_options();
    check_devices();
    check_memlock();
    check_userfaultfd();
    if (library)
        check_providers(library);
    free(library);

    if (findings_with(VERDICT_FAIL)) {
        say("\nfimrc cannot work safely here.\n");
        return EXIT_FAILURE;
    }
    say("\nNothing unsafe was found%s.\n", findings_with(VERDICT_WARN) ? ", but see the warnings" : "");
    return EXIT_SUCCESS;
}

int command_doctor(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "--probe") == 0)
        return probe_run(argv[2], argv[3]);
    if (argc == 1)
        return examine();
    if (!asks_for_help(argv[1]))
        return misuse("doctor", "unexpected argument \"%s\"", argv[1]);
    say("Usage: fimrc doctor\n\n"
        "Checks the RDMA devices, the memlock limit, userfaultfd, libfabric and the allocator, and\n"
        "tests on each kind of domain that released memory is dropped from the cache. Run it where the\n"
        "job runs, with the job's environment. It exits 1 only if fimrc cannot work safely.\n");
    return EXIT_SUCCESS;
}
