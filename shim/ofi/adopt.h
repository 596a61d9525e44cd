/* How the hook provider hands a fabric to the preloaded library. Not for programs. */
#ifndef SHIM_OFI_ADOPT_H
#define SHIM_OFI_ADOPT_H

#include <stdint.h>

struct fid_fabric;

/* `version` is the libfabric that the provider was built for, and `inside` any address in the one in use. */
typedef void adopt_function(struct fid_fabric *fabric, const char *provider, uint32_t version,
                            const void *inside);
#define ADOPT_SYMBOL "fimrc_adopt_fabric"

#endif
