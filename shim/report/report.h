/*
 * A report: one process's figures, or several merged. The library and the command share this model, the
 * advice and both writers. All of it is pure: any context, no allocation.
 */
#ifndef SHIM_REPORT_REPORT_H
#define SHIM_REPORT_REPORT_H

#include "shim/option_table.h"
#include "shim/snapshot.h"
#include "shim/text.h"

/* Adding a key keeps the format. Changing a key's meaning or type raises it. */
enum { REPORT_FORMAT = 1 };
enum {
    REPORT_SITES = 10,
    SITE_FRAMES = 4,
    REPORT_NAME_SIZE = 256,
    REPORT_PATH_SIZE = 512,
    BUILD_ID_SIZE = 65
};
/* The most that a report can take, with every name at its longest and every byte of it escaped. */
enum { REPORT_OUTPUT_SIZE = 512 * 1024 };
enum { REPORT_MARGIN = 13 }; /* the width of the labels in text */
#define NO_RANK UINT64_MAX

struct frame {
    char module[REPORT_PATH_SIZE];
    char build_id[BUILD_ID_SIZE];
    uint64_t offset;                 /* of the call, as addr2line takes it */
    char function[REPORT_NAME_SIZE]; /* empty where the module is stripped */
    char source[REPORT_NAME_SIZE];   /* "file:line", which only the command finds */
};

struct site {
    uint64_t misses, ns;
    uint32_t depth;
    struct frame frames[SITE_FRAMES]; /* innermost first */
};

/* A merged report holds the sums, the largest of each peak and limit, and the first process's options. */
struct report {
    char program[REPORT_NAME_SIZE], host[REPORT_NAME_SIZE];
    uint64_t pid, rank, processes;
    uint64_t elapsed_ns; /* since the first fabric was opened */
    bool final;          /* written at exit */
    uint64_t saved_ns, cost_ns;
    struct options options;
    bool option_varies[OPTION_COUNT];
    struct snapshot figures;
    uint32_t site_count;
    struct site sites[REPORT_SITES];
};

struct counter_name {
    const char *key, *words;
};
extern const struct counter_name total_names[TOTAL_COUNT], miss_names[MISS_COUNT], bypass_names[BYPASS_COUNT],
    layer_names[LAYER_COUNT];

/* The scalar members of a row, by their JSON keys. Each list ends with an empty key. */
enum member_type { MEMBER_COUNT, MEMBER_LIMIT, MEMBER_FLAG, MEMBER_STRING };
struct member {
    const char *key;
    enum member_type type; /* a limit is a count, or null for UINT64_MAX */
    size_t offset, size;
};
extern const struct member process_members[], estimate_members[], limit_members[], domain_members[],
    layer_members[], size_members[], site_members[], frame_members[];

/* Whether a total describes one process's table, so that merging takes the largest and not the sum. */
bool total_is_peak(enum total total);
/* Steps through the reasons that occurred, the commonest first. Start with *shown at 0. */
bool next_reason(const uint64_t *counts, size_t count, uint64_t *shown, size_t *reason);
/* The largest request in a class; UINT64_MAX for the last. */
uint64_t size_class_limit(size_t size_class);
uint64_t capped_sum(uint64_t one, uint64_t other);
/* value * part / whole, without overflow; 0 if whole is 0. */
uint64_t scaled(uint64_t value, uint64_t part, uint64_t whole);

/* These ask only the domains that had requests. */
bool report_any_domain(const struct report *report, bool (*test)(const struct domain_row *));
bool report_pins(const struct report *report);

/* Sets saved_ns and cost_ns from one process's figures. */
void report_estimate(struct report *report);

/* For people. The pieces serve the HTML page too. `rows` limits the lists of domains and of sites. */
void report_text(const struct report *report, uint32_t rows, struct text *text);
void report_figures_text(const struct report *report, uint32_t rows, struct text *text);
void report_advice_text(const struct report *report, struct text *text);
void report_title(const struct report *report, struct text *text);
void report_saving(const struct report *report, struct text *text);
void total_text(enum total total, uint64_t value, struct text *text);
void size_class_text(size_t size_class, struct text *text);
void domain_text(const struct domain_row *domain, struct text *text);
void frame_text(const struct frame *frame, struct text *text);

/* For scripts. The text must escape as JSON. */
void report_json(const struct report *report, struct text *text);
void report_json_members(const struct report *report, struct text *text); /* without the braces */

#endif
