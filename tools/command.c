#include "tools/command.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void print_escaped(FILE *stream, const char *format, va_list *arguments)
{
    static char buffer[32 * 1024];
    struct text text = text_over(buffer, sizeof buffer, ESCAPE_TERMINAL);
    text_add_list(&text, format, arguments);
    fputs(buffer, stream);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stdout, format, &arguments);
    va_end(arguments);
}

static void begin_complaint(const char *format, va_list *arguments)
{
    fflush(stdout);
    fputs("fimrc: ", stderr);
    print_escaped(stderr, format, arguments);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    begin_complaint(format, &arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

int misuse(const char *subcommand, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    begin_complaint(format, &arguments);
    va_end(arguments);
    fprintf(stderr, "\nTry 'fimrc %s%s--help'.\n", subcommand, *subcommand ? " " : "");
    return EXIT_USAGE;
}

void say_wrapped(const char *lead, const char *words, size_t width)
{
    size_t room = width - strlen(lead);
    while (*words) {
        size_t length = strlen(words);
        if (length > room) {
            const char *space = memrchr(words, ' ', room + 1);
            length = space ? (size_t)(space - words) : strcspn(words, " ");
        }
        say("%s%.*s\n", lead, (int)length, words);
        words += length + strspn(words + length, " ");
    }
}

static bool wants_colour(void)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");

    if (no_colour && *no_colour)
        return false;
    if (terminal && strcmp(terminal, "dumb") == 0)
        return false;
    return isatty(STDOUT_FILENO);
}

void set_style(enum style style)
{
    static const char *const codes[] = {
        [STYLE_PLAIN] = "0",    [STYLE_BOLD] = "1",   [STYLE_GOOD] = "32",
        [STYLE_WARNING] = "33", [STYLE_BAD] = "1;31",
    };

    if (wants_colour())
        printf("\033[%sm", codes[style]);
}

bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

void *must_have(void *allocated)
{
    if (!allocated) {
        complain("out of memory");
        exit(EXIT_FAILURE);
    }
    return allocated;
}

char *joined(const char *format, ...)
{
    char *result;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&result, format, arguments);
    va_end(arguments);
    return must_have(length < 0 ? NULL : result);
}
