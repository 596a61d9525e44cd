/*
 * The process's one table of registrations, as a front end uses it. The table knows no provider, since each
 * partition brings its own close. Hooks use cache/invalidate.h, cache/changes.h and cache/blocks.h instead.
 * Nothing outside cache/ may include cache/core/, which holds the lock and the queues.
 */
#ifndef CACHE_CACHE_H
#define CACHE_CACHE_H

#include "cache/flush.h"
#include "cache/insert.h"
#include "cache/inspect.h"
#include "cache/limits.h"
#include "cache/lookup.h"
#include "cache/partition.h"
#include "cache/program_close.h"
#include "cache/put.h"
#include "cache/reaper.h"
#include "cache/start.h"
#include "cache/thread_context.h"

#endif
