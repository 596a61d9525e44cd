/* The part of the support library that needs no libfabric. */
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static _Noreturn void leave(int status, const char *format, va_list arguments)
{
    fflush(stdout);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    _exit(status);
}

void expect_failed(const char *file, int line, const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    fprintf(stderr, "%s:%d: ", file, line);
    va_start(arguments, format);
    leave(1, format, arguments);
}

void skip_program(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    leave(77, format, arguments);
}

void note_program(const char *format, ...)
{
    const char *path = getenv("TEST_NOTES");
    const int notes = path ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0666) : dup(STDERR_FILENO);
    va_list arguments;

    EXPECT(notes >= 0);
    va_start(arguments, format);
    vdprintf(notes, format, arguments);
    va_end(arguments);
    dprintf(notes, "\n");
    close(notes);
}

char *map_filled(size_t length, int byte)
{
    char *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT(start != MAP_FAILED);
    return memset(start, byte, length);
}

bool all_bytes_are(const void *start, size_t length, int byte)
{
    const unsigned char *bytes = start;

    return !length || (*bytes == (unsigned char)byte && !memcmp(bytes, bytes + 1, length - 1));
}

long process_status(const char *field)
{
    char text[4096] = "", label[64];
    int file = open("/proc/self/status", O_RDONLY);

    EXPECT(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    snprintf(label, sizeof label, "\n%s:", field);
    const char *line = strstr(text, label);
    EXPECT(line);
    return strtol(line + strlen(label), NULL, 10);
}

/* The call goes around libc, or fimrc would stop before a filter that is there to watch it. */
void filter_system_calls(struct sock_filter *code, unsigned short length)
{
    const struct sock_fprog filter = {length, code};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || RAW(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        skip_program("seccomp filters are not available");
}
