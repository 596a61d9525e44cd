/* A program whose thread-local variables are larger than a thread's stack is by default. */
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <string.h>
#include <sys/wait.h>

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

static char *volatile reapers_scratch;

static void note_scratch(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE) {
        scratch[0] = 1;
        reapers_scratch = scratch;
    }
}

/* A list of each thread's counters leads a child to the variables of threads that it does not have. */
CASE(reads_the_reapers_variables_in_a_child)
{
    const long began_kib = process_status("RssAnon");
    struct link link = open_link("pin");
    char *buffer = map_filled(PAGE, 0);
    int status;

    pin->settings->callback = note_scratch;
    register_and_close(link.domain, buffer, PAGE, LOCAL_RIGHTS);
    EXPECT_OK(munmap(buffer, PAGE));
    EXPECT_SOON(reapers_scratch != NULL);
    EXPECT_SOON(process_status("RssAnon") - began_kib < (long)(sizeof scratch * 3 / 4 / KIB));
    if (fork() == 0)
        _exit(reapers_scratch == scratch || reapers_scratch[0] != 1);
    EXPECT(wait(&status) > 0 && status == 0);
}
