/*
 * The path that caches. It serves a request from the table, or else hands it on as a miss or a bypass. This
 * module owns no state and takes only the table's lock. Program context.
 */
#ifndef SHIM_CORE_SERVE_H
#define SHIM_CORE_SERVE_H

#include "shim/core/call.h"

extern HIDDEN const struct path caching_path;

#endif
