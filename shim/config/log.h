/*
 * What fimrc writes from inside a program. This module owns the log level and takes no lock. It may be called
 * anywhere, since nothing here allocates, changes errno or is a cancellation point.
 */
#ifndef SHIM_CONFIG_LOG_H
#define SHIM_CONFIG_LOG_H

#include <stddef.h>

enum log_level { LOG_LEVEL_ERROR, LOG_LEVEL_WARN, LOG_LEVEL_INFO, LOG_LEVEL_DEBUG };

/* Lines above this level are dropped. It is LOG_LEVEL_WARN until options_load() sets it from FIMRC_LOG. */
void log_set_level(enum log_level level);

/*
 * Writes one line on stderr in one write. It adds the prefix and the newline, cuts the line at 320 bytes and
 * uses about 1 KiB of stack. The conversions are those of text_add().
 */
void log_line(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Writes all of the data without raising SIGPIPE or SIGXFSZ. Returns 0 or -errno. */
int write_quietly(int fd, const char *data, size_t length);

/* Like strerror(), but with no locale and no allocation. */
const char *error_words(int error);

#endif
