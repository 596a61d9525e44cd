/*
 * The scalar members of a report's structs, as tables. Each member's JSON key is the name of its field. The
 * JSON writer, the reader and the merging all follow these tables.
 *
 * This module owns only constants and takes no lock. It may be used anywhere.
 */
#ifndef SHIM_REPORT_MEMBERS_H
#define SHIM_REPORT_MEMBERS_H

#include <stddef.h>

enum member_type {
    MEMBER_COUNT,  /* A uint64_t. */
    MEMBER_LIMIT,  /* A uint64_t, of which UINT64_MAX is null in JSON. */
    MEMBER_FLAG,   /* A bool. */
    MEMBER_STRING, /* An array of char. */
};

struct member {
    const char *key;
    enum member_type type;
    size_t offset, size;
};

/* Each table ends with a NULL key. */
extern const struct member process_members[];  /* Of struct report. */
extern const struct member estimate_members[]; /* Of struct report. */
extern const struct member limit_members[];    /* Of struct snapshot. */
extern const struct member domain_members[];   /* Of struct domain_row. */
extern const struct member layer_members[];    /* Of struct layer_row. */
extern const struct member size_members[];     /* Of struct size_row. */
extern const struct member site_members[];     /* Of struct site. */
extern const struct member frame_members[];    /* Of struct frame. */

#endif
