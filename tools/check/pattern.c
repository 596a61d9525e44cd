#include "tools/check/pattern.h"

#include "base/integer.h"

enum { WORDS = TRANSFER_BYTES / sizeof(uint64_t) };

void pattern_fill(void *buffer, uint64_t pattern)
{
    uint64_t *words = buffer;

    for (size_t i = 0; i < WORDS; i++)
        words[i] = hash_u64(pattern * WORDS + i);
}

bool pattern_matches(const void *buffer, uint64_t pattern)
{
    const uint64_t *words = buffer;

    for (size_t i = 0; i < WORDS; i++)
        if (words[i] != hash_u64(pattern * WORDS + i))
            return false;
    return true;
}
