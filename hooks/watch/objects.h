/*
 * What the loader knows of the program and its libraries.
 *
 * These functions take the loader's lock, so the caller must hold none of ours. Program context.
 */
#ifndef HOOKS_WATCH_OBJECTS_H
#define HOOKS_WATCH_OBJECTS_H

#include "hooks/watch/maps.h"

/* Notes which objects were loaded with the program. Those are never unloaded. */
void objects_init(void);
/* Says what a KIND_PRIVATE_FILE at this address is: KIND_STATIC_DATA, KIND_PLUGIN_DATA or KIND_SHARED. */
enum mapping_kind objects_classify(uintptr_t address);
/*
 * Whether the process has a runtime that releases memory and exits by raw system calls, where no interposer
 * sees it. The one that is known is Go's.
 */
bool objects_bypass_libc(void);

#endif
