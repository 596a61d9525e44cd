/* main() for a program made of CASEs. It is weak, so a program may have its own. */
#include "tests/programs/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CASES = 256 };

static struct {
    const char *name;
    void (*run)(void);
} cases[MAX_CASES];
static int case_count, argument_count;
static char **arguments;

void add_case(const char *name, void (*run)(void))
{
    EXPECT(case_count < MAX_CASES);
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

const char *argument(int index, const char *fallback)
{
    return index < argument_count ? arguments[index] : fallback;
}

uint64_t number_argument(int index, uint64_t fallback)
{
    char *unit;

    if (index >= argument_count)
        return fallback;
    uint64_t value = strtoull(arguments[index], &unit, 0);
    return value << (*unit == 'K' ? 10 : *unit == 'M' ? 20 : *unit == 'G' ? 30 : 0);
}

__attribute__((weak)) int main(int argc, char **argv)
{
    for (int i = 0; argc > 1 && i < case_count; i++) {
        if (!strcmp(cases[i].name, argv[1])) {
            argument_count = argc - 2;
            arguments = argv + 2;
            cases[i].run();
            return 0;
        }
    }
    fprintf(stderr, "usage: %s CASE [ARGUMENT]...\n", argv[0]);
    for (int i = 0; i < case_count; i++)
        fprintf(stderr, "  %s\n", cases[i].name);
    return 2;
}
