#include "hooks/watch/descriptor.h"

#include "base/fork.h"
#include "base/syscall.h"

#include <fcntl.h>
#include <pthread.h>

/* The fields that we want lie this near to the descriptor's start, and after its list of robust mutexes. */
enum { WORDS_SEARCHED = 256 };

#define LARGEST_STACK (UINT64_C(1) << 40)

/* This would not fit on a small stack. `known_mappings_lock` guards it. */
static INHERITED uintptr_t copied_words[WORDS_SEARCHED];

/*
 * Three fields in a row hold the stack's lowest address, its size and the size of its guard. Their offset
 * differs between versions of glibc, but no other fields describe a block around the descriptor.
 */
static struct range find_stack(const uintptr_t *words, size_t count, uintptr_t descriptor)
{
    const size_t page_size = sys_page_size();

    for (size_t i = 0; i + 2 < count; i++) {
        const uintptr_t start = words[i];
        const size_t size = words[i + 1];
        const size_t guard_size = words[i + 2];
        const bool surrounds = start && start < descriptor && descriptor - start < size;

        if (surrounds && size < LARGEST_STACK && guard_size < size && (start | guard_size) % page_size == 0)
            return range_round(start, size, page_size);
    }
    return (struct range){0, 0};
}

struct range descriptor_own_stack(void)
{
    const uintptr_t descriptor = (uintptr_t)pthread_self();

    return find_stack((const uintptr_t *)descriptor, WORDS_SEARCHED, descriptor);
}

/* The kernel does the reading, because the stack may have been unmapped by now. */
struct range descriptor_other_stack(uintptr_t robust_list)
{
    const long fd = SYS(openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return (struct range){0, 0};

    const long got = SYS(pread64, fd, copied_words, sizeof copied_words, robust_list);
    SYS(close, fd);
    return find_stack(copied_words, got > 0 ? (size_t)got / sizeof *copied_words : 0, robust_list);
}
