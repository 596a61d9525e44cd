#include "tests/bench/worker.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static double read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

double now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void fact(const char *name, double value)
{
    printf("%s=%.3f\n", name, value);
}

static bool preloaded(void)
{
    Dl_info info;

    return dladdr(dlsym(RTLD_DEFAULT, "malloc"), &info) && strstr(info.dli_fname, "fimrc");
}

void serve(operation run)
{
    const double cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    const uint64_t real_before = pin ? pin->counters->registrations : 0;
    size_t operations = 0;
    char line[64], *rest;

    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        const size_t warm = strtoul(line, &rest, 10), count = strtoul(rest, NULL, 10);

        if (warm)
            run(warm);
        printf("%.3f\n", run(count) / (double)count);
        operations += warm + count;
    }
    fact("cpu_ns", (read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before) / (double)operations);
    fact("operations", (double)operations);
    fact("preloaded", preloaded());
    if (pin)
        fact("real", (double)(pin->counters->registrations - real_before));
}

char *reserve(size_t length)
{
    char *start =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    EXPECT(start != MAP_FAILED);
    return start;
}

size_t page_size(void)
{
    return (size_t)getpagesize();
}

void touch(char *start, size_t length)
{
    for (size_t offset = 0, page = page_size(); offset < length; offset += page)
        ((volatile char *)start)[offset] = 1;
}

size_t stride_for(size_t size)
{
    return (size + 2 * page_size() - 1) / page_size() * page_size();
}
