/* What the subcommands share: output, complaints, colour and allocation. */
#ifndef TOOLS_COMMAND_H
#define TOOLS_COMMAND_H

#include <stdbool.h>
#include <stddef.h>

enum { EXIT_USAGE = 2 };

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* These escape their %s arguments for the terminal, and take the conversions of text_add(). */
PRINTF_LIKE void say(const char *format, ...);
PRINTF_LIKE void complain(const char *format, ...);
/* Complains, points to the subcommand's help and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) int misuse(const char *subcommand, const char *format, ...);
/* Breaks the words into lines that each begin with `lead`. */
void say_wrapped(const char *lead, const char *words, size_t width);

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_GOOD, STYLE_WARNING, STYLE_BAD };
/* Does nothing unless stdout is a terminal that wants colour. */
void set_style(enum style style);

bool asks_for_help(const char *argument);

/* Returns its argument, or ends the command if that is NULL because memory ran out. */
void *must_have(void *allocated);
/* Formats as printf() does, into a string for the caller to free. */
PRINTF_LIKE char *joined(const char *format, ...);

#endif
