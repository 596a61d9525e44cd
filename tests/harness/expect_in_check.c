/* Reports a failed assertion to Check, which ends the running test. */
#include "tests/harness/expect.h"

#include <check.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void expect_failed(const char *file, int line, const char *format, ...)
{
    char message[BUFSIZ];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    _ck_assert_failed(file, line, "EXPECT", "%s", message);
    abort();
}
