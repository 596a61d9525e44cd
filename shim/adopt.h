/* How the hook provider hands a fabric to the preloaded library. Not for programs. */
#ifndef SHIM_ADOPT_H
#define SHIM_ADOPT_H

struct fid_fabric;

/* `inside` is any address in the libfabric that opened it. */
typedef void adopt_function(struct fid_fabric *fabric, const char *provider, const void *inside);
#define ADOPT_SYMBOL "fimrc_adopt_fabric"

#endif
