/* The `fimrc` command, which hands its arguments to one of the subcommands. */
#include "base/compiler.h"
#include "tools/check/check.h"
#include "tools/command.h"
#include "tools/doctor.h"
#include "tools/options.h"
#include "tools/report.h"
#include "tools/run.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", command_run, "run a program with its memory registrations cached"},
    {"report", command_report, "merge the reports of a job's processes, and advise"},
    {"doctor", command_doctor, "check whether fimrc is safe and useful on this machine"},
    {"check", command_check, "move real data through the device, without and with fimrc, and compare"},
    {"options", command_options, "list the FIMRC_* variables and their values"},
};

static void help(FILE *stream)
{
    fputs("Usage: fimrc COMMAND [ARGUMENTS]\n\n"
          "fimrc caches the memory registrations of unchanged libfabric programs.\n\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n  -h, --help     this text; after a command, that command's flags\n"
          "  -V, --version  the version\n",
          stream);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        help(stderr);
        return EXIT_USAGE;
    }
    bool help_word = strcmp(argv[1], "help") == 0;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
        if (help_word && argc > 2 && strcmp(argv[2], commands[i].name) == 0)
            return commands[i].run(2, (char *[]){argv[2], "--help", NULL});
    }
    if (help_word || asks_for_help(argv[1]))
        help(stdout);
    else if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0)
        puts("fimrc " FIMRC_VERSION);
    else
        return misuse("", "\"%s\" is not a command: expected run, report, doctor, check or options", argv[1]);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    /* Whole lines are written at once, so that those of many ranks do not mix. */
    setvbuf(stderr, NULL, _IOLBF, 0);
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
