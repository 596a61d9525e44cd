/* Finding libfimrc.so and putting it in the environment. */
#ifndef TOOLS_PRELOAD_H
#define TOOLS_PRELOAD_H

#include <stdbool.h>

/* Its full path, for the caller to free: beside the command, or where `make install` puts it. Or NULL. */
char *library_find(void);
/* Words for when it returns NULL. */
const char *library_missing(void);

/* Puts it first in LD_PRELOAD, in place of any other copy. False after a complaint. */
bool library_preload(const char *library);
/* Makes libfabric load the hook provider that lies beside it, unless that would hide another provider. */
void hook_switch_on(const char *library);

#endif
