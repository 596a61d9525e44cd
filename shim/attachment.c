#include "shim/attachment.h"

#include "base/fork.h"
#include "shim/config/options.h"
#include "shim/config/proof.h"
#include "shim/core/runtime.h"
#include "shim/ofi/binding.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static INHERITED atomic_bool attached;
/* It is false in a forked child, which may find the loader's lock taken for good. */
static PER_PROCESS bool loaded_here;

void attachment_init(void)
{
    loaded_here = true;
}

void attachment_note(void)
{
    if (!atomic_exchange(&attached, true))
        proof_give(secure_getenv(PROOF_VARIABLE));
}

/* The options are read last, because a process that does not use libfabric must hear no complaint. */
void attachment_explain_absence(void)
{
    if (atomic_load(&attached) || !loaded_here || !secure_getenv("FIMRC_STATS"))
        return;

    const int saved_errno = errno;
    if (binding_hides_fabrics() && runtime_enabled() && strcmp(options.stats, "off") != 0)
        log_line(
            LOG_LEVEL_WARN,
            "%.40s loaded libfabric with dlopen and fimrc's hook provider was not active, so fimrc saw no "
            "fabric, cached nothing and has no report. Put 'fimrc run' last, just before the program.",
            program_invocation_short_name);
    errno = saved_errno;
}
