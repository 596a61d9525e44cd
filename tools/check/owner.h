/*
 * The worker under test. It owns the buffers, and is an ordinary libfabric program that may have fimrc
 * preloaded.
 */
#ifndef TOOLS_CHECK_OWNER_H
#define TOOLS_CHECK_OWNER_H

/* Runs the cases that it is asked for until the command closes its socket. */
_Noreturn void owner_main(void);

#endif
