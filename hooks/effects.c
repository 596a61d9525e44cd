/* What each system call does to the pages under an address, and the bracket around it. */
#include "hooks/internal.h"

#include <errno.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

enum { LARGEST_HUGE_PAGE = 1 << 30, READ_WRITE = PROT_READ | PROT_WRITE };

/* Advice that leaves a pinned page in its mapping. Any other, known or not, counts as destructive. */
enum { ADVICE_COLD = 20, ADVICE_PAGEOUT, ADVICE_POPULATE_READ, ADVICE_POPULATE_WRITE, ADVICE_COLLAPSE = 25 };
static const uint32_t harmless_advice =
    1U << MADV_NORMAL | 1U << MADV_RANDOM | 1U << MADV_SEQUENTIAL | 1U << MADV_WILLNEED |
    1U << MADV_DONTFORK | 1U << MADV_DOFORK | 1U << MADV_MERGEABLE | 1U << MADV_UNMERGEABLE |
    1U << MADV_HUGEPAGE | 1U << MADV_NOHUGEPAGE | 1U << MADV_DONTDUMP | 1U << MADV_DODUMP |
    1U << MADV_WIPEONFORK | 1U << MADV_KEEPONFORK | 1U << ADVICE_COLD | 1U << ADVICE_PAGEOUT |
    1U << ADVICE_POPULATE_READ | 1U << ADVICE_POPULATE_WRITE | 1U << ADVICE_COLLAPSE;

static atomic_bool dontfork_seen;

static bool destructive(uintptr_t advice)
{
    return (uint32_t)advice >= 32 || !(harmless_advice >> (uint32_t)advice & 1);
}

bool hooks_pages_hidden_from_children(void)
{
    return peek(dontfork_seen);
}

/* Before Linux 5.12 a write after a fork could move the parent off a page that it had pinned. */
static bool fork_copies_pinned_pages(void)
{
    struct utsname system = {0};
    uint32_t parts[2] = {0, 0};

    SYS(uname, &system);
    for (uint32_t part = 0, i = 0; part < 2 && system.release[i]; i++) {
        if (system.release[i] >= '0' && system.release[i] <= '9')
            parts[part] = parts[part] * 10 + (uint32_t)(system.release[i] - '0');
        else
            part++;
    }
    return parts[0] > 5 || (parts[0] == 5 && parts[1] >= 12);
}

bool hooks_fork_is_unsafe(void)
{
    return peek(dontfork_seen) || !fork_copies_pinned_pages();
}

static struct range pages(uintptr_t start, size_t size)
{
    return range_round(start, size, sys_page_size());
}

/* The kernel rounds to the mapping's own page size, which the address's alignment bounds. */
static struct range huge_pages(uintptr_t start, size_t size)
{
    return range_round(start, size, larger(smaller(start & -start, LARGEST_HUGE_PAGE), sys_page_size()));
}

struct range maybe_huge_pages(uintptr_t start, size_t size)
{
    return maps_huge_pages_seen() ? huge_pages(start, size) : pages(start, size);
}

static struct range mapped_pages(const struct effect *effect, uintptr_t start)
{
    const uintptr_t size = effect->arguments[1], flags = effect->arguments[3];
    struct statfs filesystem = {0};

    if (flags & MAP_HUGETLB)
        return huge_pages(start, size);
    if (!(flags & MAP_ANONYMOUS) && SYS(fstatfs, (int)effect->arguments[4], &filesystem) == 0 &&
        filesystem.f_type == HUGETLBFS_MAGIC)
        return range_round(start, size, (size_t)filesystem.f_bsize);
    return pages(start, size);
}

void arrival(struct range range)
{
    kinds_forget(range);
    cache_invalidate(range, CAUSE_UNMAPPED);
}

static void bracket(struct effect *effect, struct range range)
{
    effect->ranges[effect->count] = range;
    effect->changes[effect->count++] = cache_change_begin(range);
}

static void depart(struct effect *effect, struct range range)
{
    bracket(effect, range);
    cache_invalidate(range, CAUSE_UNMAPPED);
}

static void begin_mremap(struct effect *effect)
{
    const uintptr_t *argument = effect->arguments;
    const struct range old = maybe_huge_pages(argument[0], argument[1]);

    effect->errno_before = errno;
    depart(effect, old);
    if (argument[3] & MREMAP_FIXED)
        depart(effect, maybe_huge_pages(argument[4], argument[2]));
    watcher_remove(old); /* mremap refuses a range that is watched only in part */
}

static void begin_brk(struct effect *effect)
{
    const uintptr_t wanted = effect->arguments[0], current = (uintptr_t)SYS(brk, 0);

    effect->arguments[1] = current;
    if (wanted && wanted < current)
        depart(effect, (struct range){wanted, pages(current, 0).end});
}

bool effect_possible(long number)
{
    switch (number) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_madvise:
    case SYS_process_madvise:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_remap_file_pages:
    case SYS_brk:
    case SYS_shmat:
    case SYS_shmdt:
    case SYS_userfaultfd:
        return true;
    default:
        return false;
    }
}

void effect_begin(struct effect *effect)
{
    const uintptr_t *argument = effect->arguments;

    if (effect->number == SYS_userfaultfd)
        watcher_stand_down();
    if (!hooks_armed)
        return;
    switch (effect->number) {
    case SYS_mmap:
        if (argument[3] & MAP_FIXED)
            depart(effect, mapped_pages(effect, argument[0]));
        break;
    case SYS_munmap:
    case SYS_remap_file_pages:
        depart(effect, pages(argument[0], argument[1]));
        break;
    case SYS_mremap:
        begin_mremap(effect);
        break;
    case SYS_madvise:
        if ((int)argument[2] == MADV_DONTFORK)
            poke(dontfork_seen, true);
        if (destructive(argument[2]))
            depart(effect, pages(argument[0], argument[1]));
        break;
    case SYS_process_madvise: /* its ranges are read afterwards, once the kernel has found them readable */
        if (destructive(argument[3]))
            bracket(effect, EVERYTHING);
        break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        if (argument[2] & PROT_WRITE)
            selftest_note_writable(pages(argument[0], argument[1]));
        if ((argument[2] & READ_WRITE) != READ_WRITE ||
            (effect->number == SYS_pkey_mprotect && (int)argument[3] > 0))
            depart(effect, pages(argument[0], argument[1]));
        break;
    case SYS_brk:
        begin_brk(effect);
        break;
    case SYS_shmat:
        if (argument[2] & SHM_REMAP)
            depart(effect, segment_range((int)argument[0], argument[1]));
        break;
    case SYS_shmdt:
        if (hooks_config.shared_memory)
            depart(effect, segment_detaching(argument[0]));
        break;
    default:
        break;
    }
}

static void end_process_madvise(const struct effect *effect, long result)
{
    const struct iovec *vector = (const struct iovec *)effect->arguments[1];

    if (effect->count && (result > 0 || (result < 0 && errno == ENOMEM)))
        for (size_t i = 0; i < effect->arguments[2]; i++)
            cache_invalidate(pages((uintptr_t)vector[i].iov_base, vector[i].iov_len), CAUSE_UNMAPPED);
}

static void note_outcome(const struct effect *effect, long result)
{
    const uintptr_t *argument = effect->arguments;

    switch (effect->number) {
    case SYS_mmap:
        arrival(mapped_pages(effect, (uintptr_t)result));
        break;
    case SYS_mremap:
        arrival(maybe_huge_pages((uintptr_t)result, argument[2]));
        break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        kinds_forget(pages(argument[0], argument[1]));
        break;
    case SYS_brk:
        if (argument[1] && argument[0] > argument[1])
            arrival((struct range){pages(argument[1], 0).end, pages(argument[0], 0).end});
        break;
    case SYS_shmat:
        arrival(segment_range((int)argument[0], (uintptr_t)result));
        break;
    case SYS_shmdt:
        kinds_forget((struct range){argument[0], argument[0] + 1});
        break;
    default:
        break;
    }
}

void effect_end(const struct effect *effect, long result)
{
    if (effect->number == SYS_shmat && result != -1)
        segment_attached((int)effect->arguments[0], (uintptr_t)result);
    if (effect->number == SYS_process_madvise)
        end_process_madvise(effect, result);
    if (hooks_armed && result != -1)
        note_outcome(effect, result);
    for (uint32_t i = 0; i < effect->count; i++) {
        if (effect->number != SYS_madvise && effect->number != SYS_process_madvise)
            kinds_forget(effect->ranges[i]);
        cache_change_end(effect->changes[i]);
    }
}
