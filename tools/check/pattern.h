/* The data that is moved. Each number stands for a pattern, and no two patterns have a word in common. */
#ifndef TOOLS_CHECK_PATTERN_H
#define TOOLS_CHECK_PATTERN_H

#include <stdbool.h>
#include <stdint.h>

/* It is too large for a provider to copy into its own buffer, and too small for malloc to map by itself. */
enum { TRANSFER_BYTES = 96 * 1024 };

/* Each takes a buffer of TRANSFER_BYTES. */
void pattern_fill(void *buffer, uint64_t pattern);
bool pattern_matches(const void *buffer, uint64_t pattern);

#endif
