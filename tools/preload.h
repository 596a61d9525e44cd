/* Finding libfimrc.so and putting it in the environment. */
#ifndef TOOLS_PRELOAD_H
#define TOOLS_PRELOAD_H

#include <stdbool.h>

/* Looks beside the command and where `make install` puts it. Returns a path to free, or NULL. */
char *library_find(void);
/* The message for when library_find() returns NULL. */
const char *library_missing(void);

/* Puts the library first in LD_PRELOAD, in place of any other copy. Returns false after a complaint. */
bool library_preload(const char *library);
/* Takes every copy of the library out of LD_PRELOAD. */
void library_remove_preload(void);
/* Makes libfabric load the hook provider that lies beside it, unless that would hide another provider. */
void hook_switch_on(const char *library);

#endif
