/* `fimrc run --require`, under which the command stays to see whether the library attached. */
#ifndef TOOLS_REQUIRE_H
#define TOOLS_REQUIRE_H

/* The exit status for a run that fimrc had no part in. */
enum { EXIT_WITHOUT_FIMRC = 125 };

/*
 * Forks, and returns only in the child, which is to become the program. The parent passes signals on, and
 * ends as the program did, or with EXIT_WITHOUT_FIMRC if the program succeeded and the library never
 * attached.
 */
void require_attachment(const char *program);

#endif
