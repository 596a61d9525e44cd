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

/* Each generation starts fimrc's threads anew, and must not keep the stacks of its parent's. */
CASE(forks_after_each_registration)
{
    const long began_kib = process_status("RssAnon");
    long first_size_kib = 0;

    for (int generation = 0; generation < 3; generation++) {
        int status;

        register_and_close(open_link("pin").domain, map_filled(PAGE, 0), PAGE, LOCAL_RIGHTS);
        EXPECT_SOON(process_status("RssAnon") - began_kib < (long)(sizeof scratch * 3 / 4 / KIB));
        first_size_kib = first_size_kib ? first_size_kib : process_status("VmSize");
        EXPECT_THAT(process_status("VmSize") - first_size_kib, <, (long)(sizeof scratch / KIB));
        if (fork() != 0) {
            EXPECT(wait(&status) > 0 && status == 0);
            return;
        }
    }
}
