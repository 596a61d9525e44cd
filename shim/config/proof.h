/*
 * How `fimrc run --require` learns that the library has attached. The command names an empty file in a
 * variable, and the library adds a byte to that file. This module owns no state and takes no lock. Program
 * context.
 */
#ifndef SHIM_CONFIG_PROOF_H
#define SHIM_CONFIG_PROOF_H

/* It is no option, so its name does not begin with FIMRC_. */
#define PROOF_VARIABLE "LIBFIMRC_PROOF"

/* Does nothing if `path` is NULL or there is no such file, as on another host. It keeps errno. */
void proof_give(const char *path);

#endif
