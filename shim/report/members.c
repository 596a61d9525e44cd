#include "shim/report/members.h"

#include "shim/report/report.h"

#define NAME_OF(field) #field
#define MEMBER(row, field, type)                                                                             \
    {                                                                                                        \
        NAME_OF(field), MEMBER_##type, offsetof(struct row, field), sizeof(((struct row *)0)->field)         \
    }

const struct member process_members[] = {
    MEMBER(report, program, STRING),  MEMBER(report, host, STRING),
    MEMBER(report, pid, COUNT),       MEMBER(report, rank, LIMIT),
    MEMBER(report, processes, COUNT), MEMBER(report, elapsed_ns, COUNT),
    MEMBER(report, final, FLAG),      {0},
};
const struct member estimate_members[] = {
    MEMBER(report, saved_ns, COUNT), MEMBER(report, cost_ns, COUNT), {0}};
const struct member limit_members[] = {
    MEMBER(snapshot, max_bytes, LIMIT),
    MEMBER(snapshot, max_regions, LIMIT),
    MEMBER(snapshot, memlock_limit, LIMIT),
    {0},
};
const struct member domain_members[] = {
    MEMBER(domain_row, provider, STRING),
    MEMBER(domain_row, name, STRING),
    MEMBER(domain_row, cached, FLAG),
    MEMBER(domain_row, note, STRING),
    MEMBER(domain_row, guarded, FLAG),
    MEMBER(domain_row, why_not_guarded, STRING),
    MEMBER(domain_row, pins, FLAG),
    MEMBER(domain_row, own_cache, FLAG),
    MEMBER(domain_row, cover, FLAG),
    MEMBER(domain_row, program_keys, FLAG),
    MEMBER(domain_row, opened, COUNT),
    MEMBER(domain_row, hits, COUNT),
    MEMBER(domain_row, misses, COUNT),
    MEMBER(domain_row, bypasses, COUNT),
    {0},
};
const struct member layer_members[] = {MEMBER(layer_row, active, FLAG), MEMBER(layer_row, note, STRING), {0}};
const struct member size_members[] = {
    MEMBER(size_row, hits, COUNT),
    MEMBER(size_row, misses, COUNT),
    MEMBER(size_row, bypasses, COUNT),
    MEMBER(size_row, miss_ns, COUNT),
    {0},
};
const struct member site_members[] = {MEMBER(site, misses, COUNT), MEMBER(site, ns, COUNT), {0}};
const struct member frame_members[] = {
    MEMBER(frame, module, STRING),   MEMBER(frame, build_id, STRING), MEMBER(frame, offset, COUNT),
    MEMBER(frame, function, STRING), MEMBER(frame, source, STRING),   {0},
};
