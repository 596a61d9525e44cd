/*
 * Gathers the figures of the front ends, the table and the hooks. It takes `partitions_lock` and then the
 * table's lock, and waits for neither if a signal handler has interrupted their holder. Program context.
 */
#ifndef SHIM_COLLECT_H
#define SHIM_COLLECT_H

#include "shim/report/snapshot.h"

void snapshot_take(struct snapshot *snapshot);

#endif
