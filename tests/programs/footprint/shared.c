#include "tests/programs/footprint/shared.h"

#include <sys/resource.h>

struct fid_domain *domain;

void start(void)
{
    domain = open_link(getenv("PROVIDER") ? getenv("PROVIDER") : "pin").domain;
}

bool argument_is(int index, const char *word)
{
    return strcmp(argument(index, ""), word) == 0;
}

char *filled_block(size_t size)
{
    char *block = malloc(size);

    EXPECT(block);
    return memset(block, 1, size);
}

size_t resident(void)
{
    return process_status("VmRSS") * KIB;
}

void cycle(size_t size, size_t registered, uint64_t access)
{
    for (int turn = 0; turn < PARKING_TURNS; turn++) {
        char *block = malloc(size);

        EXPECT(block);
        register_and_close(domain, block, registered, access);
        free(block);
    }
}

bool has_flag(const void *address, const char *flag)
{
    FILE *file = fopen("/proc/self/smaps", "r");
    bool inside = false, found = false;
    char line[512], *rest;

    EXPECT(file);
    while (fgets(line, sizeof line, file)) {
        const uintptr_t start = strtoul(line, &rest, 16);

        if (*rest == '-')
            inside = start <= (uintptr_t)address && (uintptr_t)address < strtoul(rest + 1, NULL, 16);
        else if (inside && strncmp(line, "VmFlags", 7) == 0)
            found = strstr(line + 7, flag);
    }
    fclose(file);
    return found;
}

void close_slowly(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE)
        sleep_ms(20);
}

void limit_address_space(size_t room)
{
    const rlim_t bytes = process_status("VmSize") * KIB + room;

    EXPECT_OK(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}));
}
