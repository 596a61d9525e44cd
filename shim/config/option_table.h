/*
 * The one table of options, which drives parsing, the reports, the flags of `fimrc run`, `fimrc options` and
 * the manual. To add an option, give it a field in `struct options` and a row in option_table.c, and raise
 * OPTION_COUNT. Then renew preload.env and docs/options.md from `fimrc options --env` and `--markdown`.
 *
 * This module owns only constants and takes no lock. It may be called anywhere.
 */
#ifndef SHIM_CONFIG_OPTION_TABLE_H
#define SHIM_CONFIG_OPTION_TABLE_H

#include "shim/config/options.h"

/* The kind decides how a value is spelled, and the type of its field. */
enum option_kind {
    KIND_CHOICE,      /* An enum. */
    KIND_SWITCH,      /* A bool. */
    KIND_SIZE,        /* A uint64_t of bytes. */
    KIND_SIZE_LIMIT,  /* The same, or OPTION_AUTO or OPTION_UNLIMITED. */
    KIND_COUNT_LIMIT, /* A uint64_t, or OPTION_AUTO or OPTION_UNLIMITED. */
    KIND_TIMEOUT,     /* A uint64_t of nanoseconds, or OPTION_UNLIMITED. */
    KIND_INTERVAL,    /* The same, but at least 10 ms. A value of 0 means never. */
    KIND_SIGNAL,      /* An int. */
    KIND_PROVIDERS,   /* A string of OPTION_LIST_SIZE. */
    KIND_DESTINATION, /* A string of OPTION_PATH_SIZE. */
};

enum { OPTION_COUNT = 21, OPTION_CHOICES = 5 };

struct option_row {
    const char *name;
    enum option_kind kind;
    size_t offset;                       /* Of its field in `struct options`. */
    const char *standard;                /* The default, spelled as option_show() spells it. */
    const char *fallback;                /* What replaces a bad value, or NULL if the default does. */
    const char *choices[OPTION_CHOICES]; /* In the order of the field's enum. */
    const char *allowed;                 /* The values that it takes, in words. */
    const char *meaning;
};

extern const struct option_row option_table[];

/* Returns NULL if no option has this name. */
const struct option_row *option_named(const char *name);
/* The row whose name is the fewest edits away from the first `length` bytes of `name`. */
const struct option_row *option_nearest(const char *name, size_t length);

#endif
