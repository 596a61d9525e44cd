#include "cache/tables.h"

#include "base/fork.h"

INHERITED struct tables tables;
PER_PROCESS struct cache_status cache_status;
INHERITED _Atomic uint64_t tree_insertions;
