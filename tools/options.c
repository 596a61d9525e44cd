#include "tools/options.h"

#include "base/compiler.h"
#include "shim/config/option_value.h"
#include "tools/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 100 };

static void for_terminal(const struct option_row *row)
{
    char value[OPTION_PATH_SIZE];
    struct text text = text_over(value, sizeof value, ESCAPE_NONE);
    option_show(row, &options, &text);
    set_style(STYLE_BOLD);
    say("%s=%s", row->name, value);
    set_style(STYLE_PLAIN);
    if (!option_is_default(row, &options))
        say("  (the default is %s)", row->standard);
    say("\n    Takes %s.\n", row->allowed);
    say_wrapped("    ", row->meaning, WIDTH);
}

static void for_markdown(const struct option_row *row)
{
    if (row == option_table)
        say("| Variable | Default | Takes | Meaning |\n|---|---|---|---|\n");
    say("| `%s` | %s | %s | %s |\n", row->name, row->standard, row->allowed, row->meaning);
}

static void for_shell(const struct option_row *row)
{
    say("\n");
    say_wrapped("# ", row->meaning, WIDTH);
    say("# Takes %s.\n#export %s=%s\n", row->allowed, row->name, row->standard);
}

static const struct {
    const char *flag;
    void (*show)(const struct option_row *row);
} forms[] = {{"--markdown", for_markdown}, {"--env", for_shell}};

int command_options(int argc, char **argv)
{
    void (*show)(const struct option_row *row) = argc == 1 ? for_terminal : NULL;
    for (size_t i = 0; argc == 2 && i < COUNT_OF(forms); i++)
        if (strcmp(argv[1], forms[i].flag) == 0)
            show = forms[i].show;
    if (argc > 1 && asks_for_help(argv[1])) {
        say("Usage: fimrc options [--env | --markdown]\n\n"
            "Lists every FIMRC_* variable with the value that it has here, and names any that is\n"
            "mistyped. The flags print the defaults as shell comments or as a table.\n");
        return EXIT_SUCCESS;
    }
    if (!show)
        return misuse("options", "unexpected argument \"%s\"", argv[argc - 1]);

    unsigned mistakes = show == for_terminal ? options_load() : 0;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        show(&option_table[i]);
    return mistakes ? EXIT_FAILURE : EXIT_SUCCESS;
}
