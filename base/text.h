/*
 * Formatting into a fixed buffer. Strings given for %s pass through the text's escape, so that a name can
 * never become markup or a second line.
 *
 * This module owns no state and takes no lock. It uses no allocation, no locale, no errno and little stack,
 * so it may be called anywhere, hooks and signal handlers included.
 */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum escape { ESCAPE_TERMINAL, ESCAPE_JSON, ESCAPE_HTML, ESCAPE_NONE };

struct text {
    char *data; /* Always terminated. */
    size_t size, length;
    enum escape escape;
    bool overflowed; /* Something did not fit and was cut. */
};

/* Returns an empty text that writes into `buffer`. */
struct text text_over(char *buffer, size_t size, enum escape escape);

/* Knows %s %c %d %i %u %x %p and %%, with - 0 #, widths, precision for %s, and l, ll and z. No floats. */
void text_add(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_add_list(struct text *text, const char *format, va_list *arguments);
/* Adds the bytes without escaping them. */
void text_add_raw(struct text *text, const char *bytes, size_t length);

/* Copies as much as fits. */
void text_copy(char *buffer, size_t size, const char *string);

#endif
