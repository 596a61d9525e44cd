/* The one table of options, behind parsing, the reports, `fimrc options` and the manual. Any context. */
#ifndef SHIM_OPTION_TABLE_H
#define SHIM_OPTION_TABLE_H

#include "shim/options.h"
#include "shim/text.h"

enum option_kind {
    KIND_CHOICE,
    KIND_SWITCH,
    KIND_SIZE,
    KIND_SIZE_LIMIT,
    KIND_COUNT_LIMIT,
    KIND_TIMEOUT,
    KIND_INTERVAL,
    KIND_SIGNAL,
    KIND_PROVIDERS,
    KIND_DESTINATION,
};

enum { OPTION_COUNT = 19, OPTION_CHOICES = 5 };

struct option_row {
    const char *name;
    enum option_kind kind;
    size_t offset;                       /* in struct options */
    const char *standard;                /* the default, spelled as option_show() spells it */
    const char *cautious;                /* what a bad value gets, where that is not the default */
    const char *choices[OPTION_CHOICES]; /* in the order of the enum */
    const char *allowed;
    const char *meaning;
};

extern const struct option_row option_table[];

const struct option_row *option_named(const char *name);
/* The row whose name is fewest edits from the first `length` bytes of `name`. */
const struct option_row *option_nearest(const char *name, size_t length);

/* False, with nothing changed, for a bad value. An empty one is the default. */
bool option_parse(const struct option_row *row, const char *value, struct options *into);
/* The value in one fixed spelling, which option_parse() reads back. */
void option_show(const struct option_row *row, const struct options *from, struct text *text);
/* With no `other`, compares with the default. */
bool option_equal(const struct option_row *row, const struct options *one, const struct options *other);
void options_reset(struct options *into);

#endif
