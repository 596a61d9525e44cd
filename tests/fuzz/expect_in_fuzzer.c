/* Reports a failed assertion to libFuzzer, which saves the input when the process aborts. */
#include "tests/harness/expect.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void expect_failed(const char *file, int line, const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "%s:%d: ", file, line);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}
