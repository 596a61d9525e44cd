#include "tools/run.h"

#include "shim/config/option_value.h"
#include "tools/command.h"
#include "tools/preload.h"
#include "tools/program.h"
#include "tools/require.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, NAME_SIZE = 64 };

struct name {
    char s[NAME_SIZE];
};

static struct name flag_of(const struct option_row *row)
{
    struct name flag;
    text_copy(flag.s, sizeof flag.s, row->name + strlen("FIMRC_"));
    for (char *at = flag.s; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower(*at));
    return flag;
}

static struct name variable_of(const char *flag)
{
    struct name variable;
    struct text text = text_over(variable.s, sizeof variable.s, ESCAPE_NONE);
    text_add(&text, "FIMRC_");
    for (; *flag && *flag != '='; flag++)
        text_add(&text, "%c", *flag == '-' ? '_' : toupper((unsigned char)*flag));
    return variable;
}

static int help(void)
{
    say("Usage: fimrc run [FLAGS] [--] PROGRAM [ARGUMENTS]\n\n"
        "Runs PROGRAM with libfimrc.so preloaded. It may stand before or after mpirun.\n"
        "The report goes to stderr unless --stats or FIMRC_STATS says otherwise.\n\n"
        "  --observe               change no call, and report what caching would save\n"
        "  --require               exit 125 if the program succeeds but fimrc never attached to it\n"
        "  -q, --quiet             write no report\n\n"
        "Each of these sets the FIMRC_* variable of that name, which 'fimrc options' explains:\n\n");
    for (const struct option_row *row = option_table; row < option_table + OPTION_COUNT; row++) {
        struct name flag = flag_of(row);
        if (row->kind == KIND_SWITCH)
            say("  --[no-]%s\n", flag.s);
        else
            say("  --%s X%*s%s\n", flag.s, (int)(20 - strlen(flag.s)), "", row->allowed);
    }
    return EXIT_SUCCESS;
}

static const char *take_argument(char ***arguments)
{
    const char *argument = **arguments;

    *arguments += 1;
    return argument;
}

/* Takes one flag, and its value if that is the next argument, and sets its variable. Returns 0 on success. */
static int take_flag(char ***arguments)
{
    const char *typed = take_argument(arguments);
    const char *flag = typed + strspn(typed, "-");
    const char *value = strchr(flag, '=');

    if (strcmp(typed, "--observe") == 0)
        return setenv("FIMRC_MODE", "observe", 1);
    if (strcmp(typed, "--quiet") == 0 || strcmp(typed, "-q") == 0)
        return setenv("FIMRC_STATS", "off", 1);

    bool negated = strncmp(flag, "no-", 3) == 0 && !value;
    struct name variable = variable_of(negated ? flag + 3 : flag);
    const struct option_row *row = option_named(variable.s);
    if (!row || (negated && row->kind != KIND_SWITCH))
        return misuse("run", "%s is not a flag: did you mean --%s?", typed,
                      flag_of(option_nearest(variable.s, strlen(variable.s))).s);

    if (value)
        value++;
    else if (row->kind == KIND_SWITCH)
        value = negated ? "no" : "yes";
    else if (**arguments && strncmp(**arguments, "--", 2) != 0)
        value = take_argument(arguments);
    else
        return misuse("run", "%s needs a value: %s", typed, row->allowed);
    if (!option_parse(row, value, &options))
        return misuse("run", "--%s \"%s\" is not valid: expected %s", flag_of(row).s, value, row->allowed);
    return setenv(row->name, value, 1);
}

static bool set_up_environment(void)
{
    char *library = library_find();
    if (!library) {
        complain("%s", library_missing());
        return false;
    }

    const bool preloaded = library_preload(library);
    if (preloaded)
        hook_switch_on(library);
    free(library);

    const char *stats = getenv("FIMRC_STATS");
    if (!stats || !*stats)
        setenv("FIMRC_STATS", "stderr", 1);
    return preloaded;
}

int command_run(int argc, char **argv)
{
    bool required = false;

    (void)argc;
    argv++;
    while (*argv && **argv == '-') {
        if (asks_for_help(*argv))
            return help();
        if (strcmp(*argv, "--") == 0) {
            argv++;
            break;
        }
        if (strcmp(*argv, "--require") == 0) {
            required = true;
            argv++;
        } else if (take_flag(&argv) != EXIT_SUCCESS) {
            return EXIT_USAGE;
        }
    }
    if (!*argv)
        return misuse("run", "no program to run");
    if (!set_up_environment())
        return EXIT_WITHOUT_FIMRC;
    if (required)
        require_attachment(argv[0]);

    execvp(argv[0], program_prepare(argv));
    int error = errno;
    complain("cannot run %s: %s", argv[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
