#include "hooks/watch/pagemap.h"

#include "base/syscall.h"

#include <fcntl.h>

/* The file has one word for each page. */
#define WORD_PRESENT (UINT64_C(1) << 63)
#define WORD_FRAME ((UINT64_C(1) << 55) - 1)

enum { WORDS_PER_READ = 64 };

uint64_t pagemap_fingerprint(struct range range)
{
    const long fd = SYS(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    const uint64_t end_page = (range.end - 1) / sys_page_size() + 1;
    uint64_t page = range.start / sys_page_size();
    uint64_t words[WORDS_PER_READ] = {0};
    uint64_t digest = 1;

    if (fd < 0)
        return 0;
    while (page < end_page) {
        const uint64_t count = min_u64(end_page - page, WORDS_PER_READ);
        const size_t bytes = count * sizeof *words;

        if (SYS(pread64, fd, words, bytes, page * sizeof *words) != (long)bytes)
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
