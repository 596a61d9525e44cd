/* The part of the support library that needs no libfabric. */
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
#include <time.h>
#include <unistd.h>

static _Noreturn void leave(int status, const char *format, va_list arguments)
{
    fflush(stdout);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    _exit(status);
}

void fail_program(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    leave(1, format, arguments);
}

void skip_program(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    leave(77, format, arguments);
}

uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(unsigned milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};

    while (nanosleep(&left, &left) && errno == EINTR)
        ;
}

/* SplitMix64 */
uint64_t next_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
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

void filter_system_calls(struct sock_filter *code, unsigned short length)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, code}))
        skip_program("seccomp filters are not available: %s", strerror(errno));
}
