/*
 * Notices the program's first request for remote rights on a domain. In place of verbs' own cache every entry
 * has every right, so that request may well be a hit. Until it has come, hits there are kept off the shortest
 * paths. This takes `partitions_lock`, once. Program context.
 */
#ifndef SHIM_OFI_FIRST_KEY_H
#define SHIM_OFI_FIRST_KEY_H

#include "shim/ofi/trouble.h"

/* No entry has this kind. Either value of `base_kind` is safe for a hit to read, so it needs no lock. */
enum { NO_KIND = UINT16_MAX + 1 };

static inline void set_base_kind(struct fabric_domain *wrapper, uint32_t kind)
{
    __atomic_store_n(&wrapper->base_kind, kind, __ATOMIC_SEQ_CST);
}

static inline void first_key_await(struct fabric_domain *wrapper)
{
    set_base_kind(wrapper, NO_KIND);
    if (wrapper->domain.program_has_keys)
        set_base_kind(wrapper, kind_of(&wrapper->domain.ordinary.partition, 0));
}

static inline void first_key_check(struct fabric_domain *wrapper, uint32_t rights)
{
    if (likely(!(rights & RIGHTS_REMOTE) || load_relaxed(wrapper->domain.program_has_keys)))
        return;
    if (wrapper->domain.under_layer && !program_is_registering)
        return;
    domain_note_program_keys(&wrapper->domain);
    set_base_kind(wrapper, kind_of(&wrapper->domain.ordinary.partition, 0));
}

#endif
