/*
 * The choice between caching and observing. It takes no lock, and may be asked once the options are loaded.
 */
#ifndef SHIM_CORE_PATH_H
#define SHIM_CORE_PATH_H

#include "shim/config/options.h"
#include "shim/core/observe.h"
#include "shim/core/serve.h"

static inline const struct path *path_from_options(void)
{
    return options.mode == MODE_OBSERVE ? &observing_path : &caching_path;
}

#endif
