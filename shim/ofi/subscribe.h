/*
 * Our answers to the providers' caches: whether a range may enter one, and whether it is still valid.
 * libfabric asks under its monitor lock, which guards what cache/subscriptions.h needs guarded. The answers
 * take `known_mappings_lock` and the table's lock, and never call libfabric. Program context.
 */
#ifndef SHIM_OFI_SUBSCRIBE_H
#define SHIM_OFI_SUBSCRIBE_H

#include "base/range.h"

#include <rdma/fi_ext.h>

/* Returns the table for import_take_over(), or NULL if there is no room for the subscriptions. */
const struct fi_ops_mem_monitor *subscribe_start(void);
/*
 * A provider is about to pin the range. Starts to watch it, so that a subscription can be accepted at its
 * first try. The monitor lock is not held for this.
 */
void subscribe_prepare(struct range range);

#endif
