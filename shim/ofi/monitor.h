/*
 * Decides whether fimrc becomes the memory monitor of the caches inside providers. libfabric has one monitor
 * for them all, and lets it change only while none of them runs, so this is decided once, before the first
 * domain that could have such a cache. It takes the loader's lock, so the caller must hold none of ours.
 * Program context.
 */
#ifndef SHIM_OFI_MONITOR_H
#define SHIM_OFI_MONITOR_H

#include "shim/ofi/domain.h"

/* Call this before the provider opens a domain. */
void monitor_prepare(const struct domain_facts *facts);
/* Call this afterwards, for a domain that has such a cache. Returns why we do not guard it, or NULL. */
const char *monitor_refusal(const struct domain_facts *facts);

#endif
