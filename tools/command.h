/* What the subcommands share. Each takes its own name as argv[0] and returns the exit status. */
#ifndef TOOLS_COMMAND_H
#define TOOLS_COMMAND_H

#include <stdbool.h>
#include <stddef.h>

enum { EXIT_USAGE = 2 };

int command_run(int argc, char **argv);
int command_report(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_options(int argc, char **argv);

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

/* These end the command when memory runs out. */
void *must_have(void *allocated);
PRINTF_LIKE char *joined(const char *format, ...);

#endif
