#include "base/assert.h"

#include "base/syscall.h"

#include <string.h>
#include <unistd.h>

void assertion_failed(const char *message)
{
    SYS(write, STDERR_FILENO, message, strlen(message));
    __builtin_trap();
}
