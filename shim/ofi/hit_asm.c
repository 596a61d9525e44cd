#include "shim/ofi/hit_asm.h"

#include "cache/hit.h"
#include "shim/ofi/hit_asm_offsets.h"
#include "shim/ofi/wrapper.h"

#define AT(type, member, offset) _Static_assert(offsetof(struct type, member) == (offset), #type "." #member)
AT(entry, start, ASM_ENTRY_START);
AT(entry, end, ASM_ENTRY_END);
AT(entry, key, ASM_ENTRY_KEY);
AT(entry, handle, ASM_ENTRY_HANDLE);
AT(entry, mr_context, ASM_ENTRY_MR_CONTEXT);
AT(entry, kind, ASM_ENTRY_KIND);
AT(entry, counter, ASM_ENTRY_COUNTER);
AT(entry, ref.bias_owner, ASM_ENTRY_BIAS_OWNER);
AT(entry, ref.use, ASM_ENTRY_USE);
AT(thread_context, id, ASM_THREAD_ID);
AT(thread_context, hits, ASM_THREAD_HITS);
AT(thread_context, refcounts[0].count, ASM_THREAD_COUNT);
AT(thread_context, refcounts[0].when_idle, ASM_THREAD_WHEN_IDLE);
AT(tables, entries, ASM_TABLES_ENTRIES);
AT(tables, hints, ASM_TABLES_HINTS);
AT(tables, hint_shift, ASM_TABLES_HINT_SHIFT);
AT(cache_status, serving, ASM_STATUS_SERVING);
AT(fid_domain, mr, ASM_DOMAIN_MR);
AT(fid, context, ASM_FID_CONTEXT);
AT(fabric_domain, mr_ops, offsetof(struct fabric_domain, base_kind) + ASM_BASE_KIND_BEFORE_OPS);

_Static_assert(sizeof(struct entry) == 3 << 6 && sizeof(struct thread_refcount) == 8 &&
                   sizeof *tables.hints == 8,
               "the scales of the arrays");
_Static_assert(PLAIN_ACCESS == ASM_PLAIN_ACCESS && SERVING == ASM_SERVING &&
                   REF_ACQUIRING == ASM_REF_ACQUIRING && REF_ONE == ASM_REF_ONE &&
                   BIAS_ANYONE == ASM_BIAS_ANYONE && USE_FRESH == ASM_USE_FRESH &&
                   HINT_BY_START == ASM_HINT_BY_START && HINT_BY_REST == ASM_HINT_BY_REST &&
                   MAX_ENTRIES - 1 == ASM_HINT_INDEX_MASK && HINT_HANDLE_SHIFT == ASM_HINT_HANDLE_SHIFT,
               "the constants");

reg_function *hit_reg_for(const struct reuse_rules *rules)
{
#ifdef __x86_64__
    extern HIDDEN reg_function asm_reg_with_key, asm_reg_shared;

    if (rules->program_keys)
        return asm_reg_with_key;
    if (!rules->exclusive)
        return asm_reg_shared;
#endif
    (void)rules;
    return hit_reg;
}
