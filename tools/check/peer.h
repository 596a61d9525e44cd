/*
 * The worker at the far end of each transfer. It has one buffer, registered once, and does what it is asked.
 */
#ifndef TOOLS_CHECK_PEER_H
#define TOOLS_CHECK_PEER_H

/* Serves requests until the command closes its socket. */
_Noreturn void peer_main(void);

#endif
