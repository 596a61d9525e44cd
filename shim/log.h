/* What fimrc writes from inside a program. Any context. Nothing here changes errno or is a cancellation
 * point. */
#ifndef SHIM_LOG_H
#define SHIM_LOG_H

#include "shim/options.h"

#include <stddef.h>

/*
 * One line on stderr in one write, if FIMRC_LOG lets it through. It adds the prefix and the newline, cuts
 * the line at 320 bytes and uses about 1 KiB of stack. The conversions are those of text_add().
 */
void log_line(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Writes all of it without raising SIGPIPE or SIGXFSZ. Returns 0 or -errno. */
int write_quietly(int fd, const char *data, size_t length);

/* strerror() with no locale and no allocation. */
const char *error_words(int error);

#endif
