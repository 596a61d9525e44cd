/*
 * Finds out whether the loader has bound some object's calls around the preload, as RTLD_DEEPBIND does. It
 * takes the loader's lock, so the caller must hold none of ours. Program context.
 */
#ifndef SHIM_OFI_BINDING_H
#define SHIM_OFI_BINDING_H

#include <stdbool.h>

/* `libfabric` is any address in it. */
bool binding_skips_us(const void *libfabric);
/* Whether libfabric is loaded in such a way that a fabric could be opened without fimrc's seeing it. */
bool binding_hides_fabrics(void);

#endif
