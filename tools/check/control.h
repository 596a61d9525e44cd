/* A worker's end of its socket to the command, which is its standard input. */
#ifndef TOOLS_CHECK_CONTROL_H
#define TOOLS_CHECK_CONTROL_H

#include "tools/check/settings.h"

/* Reads the settings, which come before any message. */
struct settings control_start(void);
/* Waits for a moment, and returns whether control_receive() has something. */
bool control_ready(void);
/* Ends the process if the command has closed its end. */
struct message control_receive(void);
void control_send(struct message message);
/* Answers the request in hand with OUTCOME_BROKEN, and ends the process. */
__attribute__((format(printf, 1, 2))) _Noreturn void control_give_up(const char *format, ...);

#endif
