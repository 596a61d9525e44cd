/*
 * Sizes, counts, times and signals, parsed as people type them and written as people read them. This module
 * owns no state and takes no lock. It may be called anywhere.
 */
#ifndef SHIM_CONFIG_QUANTITY_H
#define SHIM_CONFIG_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

/* Each takes trimmed lower-case text, and leaves the result alone when it returns false. */
bool size_parse(const char *word, uint64_t *bytes);
bool count_parse(const char *word, uint64_t *count);
bool time_parse(const char *word, uint64_t *ns);
bool signal_parse(const char *word, int *number);

/* Returned by value, so that `size_words(n).s` can be an argument. */
struct words {
    char s[32];
};

/* These are exact, and the functions above read them back: "3G", "250ms", "USR1". */
struct words size_setting(uint64_t bytes);
struct words time_setting(uint64_t ns);
struct words signal_setting(int number);

/* These are rounded: "1.5 GiB", "12 ms", "99.5%". A share is 0% or 100% only if it is exactly that. */
struct words size_words(uint64_t bytes);
struct words time_words(uint64_t ns);
struct words share_words(uint64_t part, uint64_t whole);
struct words count_words(uint64_t count);

#endif
