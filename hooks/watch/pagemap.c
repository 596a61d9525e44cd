#include "hooks/watch/pagemap.h"

#include "base/syscall.h"

#include <fcntl.h>

/* The file has one word for each page. */
#define WORD_PRESENT (UINT64_C(1) << 63)
#define WORD_EXCLUSIVE (UINT64_C(1) << 56) /* It is neither the zero page nor shared since a fork. */
#define WORD_FRAME ((UINT64_C(1) << 55) - 1)

enum { WORDS_PER_READ = 64 };

static long open_pagemap(void)
{
    return SYS(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
}

static bool read_words(long fd, uint64_t first_page, uint64_t count, uint64_t *words)
{
    const size_t bytes = count * sizeof *words;

    return SYS(pread64, fd, words, bytes, first_page * sizeof *words) == (long)bytes;
}

uint64_t pagemap_fingerprint(struct range range)
{
    const long fd = open_pagemap();
    const uint64_t end_page = (range.end - 1) / sys_page_size() + 1;
    uint64_t page = range.start / sys_page_size();
    uint64_t words[WORDS_PER_READ] = {0};
    uint64_t digest = 1;

    if (fd < 0)
        return 0;
    while (page < end_page) {
        const uint64_t count = min_u64(end_page - page, WORDS_PER_READ);

        if (!read_words(fd, page, count, words))
            break;
        for (uint64_t i = 0; i < count; i++)
            digest = hash_u64(digest ^ (digest >> 29)) + (words[i] & (WORD_PRESENT | WORD_FRAME));
        page += count;
    }
    SYS(close, fd);
    if (page != end_page)
        return 0;
    return max_u64(digest, 1);
}

static bool is_resident(uint64_t word)
{
    return (word & WORD_PRESENT) && (word & WORD_EXCLUSIVE);
}

/* Returns how many bytes of these pages are resident in a row, counted from their start or their end. */
static size_t resident_run(long fd, struct range pages, bool from_end)
{
    const size_t page_size = sys_page_size();
    const uint64_t total = range_size(pages) / page_size;
    uint64_t words[WORDS_PER_READ] = {0};
    uint64_t run = 0;

    while (run < total) {
        const uint64_t count = min_u64(total - run, WORDS_PER_READ);
        const uint64_t skipped = from_end ? total - run - count : run;

        if (!read_words(fd, pages.start / page_size + skipped, count, words))
            break;
        for (uint64_t i = 0; i < count; i++, run++)
            if (!is_resident(words[from_end ? count - 1 - i : i]))
                return run * page_size;
    }
    return run * page_size;
}

struct range pagemap_grow_over_resident(struct range range, struct range bounds)
{
    const struct range inner = range_round(range.start, range_size(range), sys_page_size());
    const struct range outer = range_round(bounds.start, range_size(bounds), sys_page_size());
    const long fd = open_pagemap();

    if (fd < 0)
        return range;

    const size_t below = resident_run(fd, (struct range){outer.start, inner.start}, true);
    const size_t above = resident_run(fd, (struct range){inner.end, outer.end}, false);
    SYS(close, fd);
    return (struct range){max_u64(inner.start - below, bounds.start), min_u64(inner.end + above, bounds.end)};
}
