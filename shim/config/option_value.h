/*
 * Parses and spells the value of each kind of option. This module owns no state and takes no lock. It may be
 * called anywhere.
 */
#ifndef SHIM_CONFIG_OPTION_VALUE_H
#define SHIM_CONFIG_OPTION_VALUE_H

#include "base/text.h"
#include "shim/config/option_table.h"

/* Returns false, and changes nothing, for a bad value. An empty value means the default. */
bool option_parse(const struct option_row *row, const char *value, struct options *into);
bool option_value_is_empty(const char *value);
/* Sets every option to its default. */
void options_reset(struct options *into);

/* Adds the value in one fixed spelling, which option_parse() reads back. */
void option_show(const struct option_row *row, const struct options *from, struct text *text);
bool option_equal(const struct option_row *row, const struct options *one, const struct options *other);
bool option_is_default(const struct option_row *row, const struct options *from);

#endif
