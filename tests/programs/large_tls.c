/* A program whose thread-local variables are larger than a thread's stack is by default. */
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <string.h>

__thread char scratch[9 << 20];

static void use_much_stack(enum pin_event event, void *start, size_t length)
{
    char line[256 << 10];

    if (event == PIN_BEFORE_CLOSE)
        memset(line, 1, sizeof line);
}

CASE(has_a_provider_that_needs_stack_to_close)
{
    struct link link = open_link("pin");
    char *buffer = map_filled(MIB, 0);

    scratch[0] = 1;
    pin->settings->callback = use_much_stack;
    for (int turn = 0; turn < 2; turn++)
        register_and_close(link.domain, buffer, MIB, LOCAL_RIGHTS);
    EXPECT_OK(munmap(buffer, MIB));
    EXPECT(wait_for_unpin(buffer, MIB));
}
