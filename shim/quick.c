#include "shim/quick.h"

#include "cache/lease.h"
#include "shim/quick_layout.h"

#define AT(type, member, offset) _Static_assert(offsetof(struct type, member) == (offset), #type "." #member)
AT(entry, start, Q_ENTRY_START);
AT(entry, end, Q_ENTRY_END);
AT(entry, key, Q_ENTRY_KEY);
AT(entry, handle, Q_ENTRY_HANDLE);
AT(entry, tag, Q_ENTRY_TAG);
AT(entry, kind, Q_ENTRY_KIND);
AT(entry, counter, Q_ENTRY_COUNTER);
AT(entry, gate, Q_ENTRY_GATE);
AT(entry, use, Q_ENTRY_USE);
AT(holder, id, Q_HOLDER_ID);
AT(holder, hits, Q_HOLDER_HITS);
AT(holder, shares[0].count, Q_HOLDER_COUNT);
AT(holder, shares[0].when_idle, Q_HOLDER_WHEN_IDLE);
AT(layout, entries, Q_LAYOUT_ENTRIES);
AT(layout, hints, Q_LAYOUT_HINTS);
AT(layout, hint_shift, Q_LAYOUT_HINT_SHIFT);
AT(ephemeral, serving, Q_EPHEMERAL_SERVING);
AT(fid_domain, mr, Q_DOMAIN_MR);
AT(fid, context, Q_FID_CONTEXT);
AT(fabric_domain, mr_ops, offsetof(struct fabric_domain, base_kind) + Q_BASE_KIND_BEFORE_OPS);

_Static_assert(sizeof(struct entry) == 3 << 6 && sizeof(struct share) == 8 && sizeof *layout.hints == 8,
               "the scales of the arrays");
_Static_assert(PLAIN_ACCESS == Q_PLAIN_ACCESS && SERVING == Q_SERVING && PROBING == Q_PROBING &&
                   LEASE == Q_LEASE && GATE_ANYONE == Q_GATE_ANYONE && USE_FRESH == Q_USE_FRESH &&
                   HINT_BY_START == Q_HINT_BY_START && HINT_BY_REST == Q_HINT_BY_REST &&
                   MAX_ENTRIES - 1 == Q_HINT_INDEX_MASK && HINT_HANDLE_SHIFT == Q_HINT_HANDLE_SHIFT,
               "the constants");

reg_function *quick_reg_for(const struct reuse_rules *rules)
{
#ifdef __x86_64__
    extern HIDDEN reg_function quick_reg_with_key, quick_reg_shared;

    if (rules->program_keys || !rules->exclusive)
        return rules->program_keys ? quick_reg_with_key : quick_reg_shared;
#endif
    (void)rules;
    return mr_reg;
}
