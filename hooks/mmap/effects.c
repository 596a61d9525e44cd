#include "hooks/mmap/effects.h"

#include "base/assert.h"
#include "base/service.h"
#include "cache/changes.h"
#include "cache/reaper.h"
#include "hooks/mmap/migration.h"
#include "hooks/mmap/page_marks.h"
#include "hooks/mmap/pages.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/mmap/segments.h"
#include "hooks/watch/config.h"
#include "hooks/watch/main_heap.h"
#include "hooks/watch/new_mappings.h"
#include "hooks/watch/replaced.h"
#include "hooks/watch/selftest.h"
#include "hooks/watch/unwatch.h"
#include "hooks/watch/verdict.h"
#include "hooks/watch/watched_ranges.h"
#include "hooks/watch/watcher.h"

#include <errno.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <sys/vfs.h>

/* Older headers lack these. */
enum { ADVICE_COLD = 20, ADVICE_PAGEOUT, ADVICE_POPULATE_READ, ADVICE_POPULATE_WRITE, ADVICE_COLLAPSE = 25 };
enum { ADVICE_GUARD_INSTALL = 102 };

/* Any advice that is not known to leave a pinned page in its mapping counts as destructive. */
static bool is_destructive(int advice)
{
    switch (advice) {
    case MADV_NORMAL:
    case MADV_RANDOM:
    case MADV_SEQUENTIAL:
    case MADV_WILLNEED:
    case MADV_DONTFORK:
    case MADV_DOFORK:
    case MADV_MERGEABLE:
    case MADV_UNMERGEABLE:
    case MADV_HUGEPAGE:
    case MADV_NOHUGEPAGE:
    case MADV_DONTDUMP:
    case MADV_DODUMP:
    case MADV_WIPEONFORK:
    case MADV_KEEPONFORK:
    case ADVICE_COLD:
    case ADVICE_PAGEOUT:
    case ADVICE_POPULATE_READ:
    case ADVICE_POPULATE_WRITE:
    case ADVICE_COLLAPSE:
        return false;
    default:
        return true;
    }
}

/* For a call whose first two arguments are an address and a size. */
static struct range argument_pages(const struct effect *effect)
{
    return round_to_pages(effect->arguments[0], effect->arguments[1]);
}

/* The pages that this mmap covers if it lands at `start`. */
static struct range mmap_pages(const struct effect *effect, uintptr_t start)
{
    const size_t size = effect->arguments[1];
    const uintptr_t flags = effect->arguments[3];
    const int fd = (int)effect->arguments[4];
    struct statfs filesystem = {0};

    if (flags & MAP_HUGETLB)
        return round_to_huge_pages(start, size);
    if (!(flags & MAP_ANONYMOUS) && SYS(fstatfs, fd, &filesystem) == 0 &&
        filesystem.f_type == HUGETLBFS_MAGIC)
        return range_round(start, size, (size_t)filesystem.f_bsize);
    return round_to_pages(start, size);
}

/* Keeps misses from caching the range until effect_end(). */
static void announce_change(struct effect *effect, struct range range)
{
    const uint32_t index = effect->change_count++;

    ASSERT(index < MAX_EFFECT_CHANGES);
    effect->ranges[index] = range;
    effect->changes[index] = cache_change_begin(range);
}

static void announce_and_invalidate(struct effect *effect, struct range range)
{
    announce_change(effect, range);
    effect->released_pins += cache_bytes_under(range);
    cache_invalidate(range, CAUSE_UNMAPPED);
}

/* The entries tell whether the range is watched, so they are invalidated last. */
static void announce_unmap(struct effect *effect, struct range range)
{
    announce_change(effect, range);
    unwatch_before_unmap(range);
    effect->released_pins += cache_bytes_under(range);
    cache_invalidate(range, CAUSE_UNMAPPED);
    migration_before_release(range, false);
}

static void begin_mmap(struct effect *effect)
{
    const uintptr_t address = effect->arguments[0];
    const uintptr_t flags = effect->arguments[3];

    if (effect->arguments[2] & PROT_WRITE)
        reclaim_note_demand(effect->arguments[1]);
    /* A shortage of these pages would show only at the first touch, when no call can be repeated. */
    if ((flags & MAP_HUGETLB) && (flags & MAP_NORESERVE))
        cache_await_reaper();
    if (flags & MAP_FIXED)
        announce_unmap(effect, mmap_pages(effect, address));
}

static void begin_mremap(struct effect *effect)
{
    const struct range old = round_to_any_pages(effect->arguments[0], effect->arguments[1]);
    const size_t new_size = effect->arguments[2];
    const uintptr_t flags = effect->arguments[3];
    const uintptr_t target = effect->arguments[4];

    if (new_size > range_size(old))
        reclaim_note_demand(new_size - range_size(old));
    announce_and_invalidate(effect, old);
    if (new_size >= range_size(old))
        effect->released_pins = 0; /* Every page stays the program's. */
    if (flags & MREMAP_FIXED) {
        announce_and_invalidate(effect, round_to_any_pages(target, new_size));
        watcher_remove(old); /* Such a call can move several mappings at once, unless they are watched. */
    } else {
        effect->keeps_watch = unwatch_before_remap(old);
    }
}

static void note_mark(int advice)
{
    if (advice == MADV_DONTFORK)
        page_mark_note(PAGE_MARK_DONTFORK);
    if (advice == ADVICE_GUARD_INSTALL)
        page_mark_note(PAGE_MARK_TRAP);
}

static void begin_madvise(struct effect *effect)
{
    const int advice = (int)effect->arguments[2];

    note_mark(advice);
    if (is_destructive(advice))
        announce_and_invalidate(effect, argument_pages(effect));
    if (advice == MADV_DONTNEED || advice == MADV_FREE) {
        migration_before_release(argument_pages(effect), advice == MADV_FREE);
        effect->resumes_watch = unwatch_before_discard(argument_pages(effect));
    }
    if (advice == ADVICE_COLLAPSE)
        migration_before_collapse(argument_pages(effect));
}

/* The vector of ranges may be a bad pointer, so it is read only afterwards, once the kernel has read it. */
static void begin_process_madvise(struct effect *effect)
{
    const int advice = (int)effect->arguments[3];

    note_mark(advice);
    if (is_destructive(advice))
        announce_change(effect, EVERYTHING);
}

static void begin_mprotect(struct effect *effect)
{
    const uintptr_t protection = effect->arguments[2];
    const bool gets_key = effect->number == SYS_pkey_mprotect && (int)effect->arguments[3] > 0;

    if (protection & PROT_WRITE)
        selftest_note_writable(argument_pages(effect));
    if (gets_key)
        page_mark_note(PAGE_MARK_TRAP);
    if (gets_key) {
        announce_and_invalidate(effect, argument_pages(effect));
    } else if (!(protection & PROT_READ) || !(protection & PROT_WRITE)) {
        announce_change(effect, argument_pages(effect));
        cache_invalidate(argument_pages(effect), CAUSE_WRITE_PROTECTED);
    }
}

static uintptr_t round_up_to_page(uintptr_t address)
{
    return round_to_pages(address, 0).end;
}

static void begin_brk(struct effect *effect)
{
    const uintptr_t new_break = effect->arguments[0];

    effect->break_before = (uintptr_t)SYS(brk, 0);
    if (new_break > effect->break_before)
        reclaim_note_demand(new_break - effect->break_before);
    if (effect->increment < 0) /* Another thread may move the break first, so any range may be what goes. */
        announce_change(effect, EVERYTHING);
    if (new_break && new_break < effect->break_before) {
        const uintptr_t end = round_up_to_page(effect->break_before);

        announce_and_invalidate(effect, (struct range){new_break, end});
        if (!effect->increment && round_up_to_page(new_break) < end)
            unwatch_before_unmap((struct range){round_up_to_page(new_break), end});
    }
}

static void begin_shmat(struct effect *effect)
{
    const int id = (int)effect->arguments[0];
    const uintptr_t address = effect->arguments[1];
    const uintptr_t flags = effect->arguments[2];

    if (flags & SHM_REMAP)
        announce_and_invalidate(effect, segment_range(id, address));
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
    case SYS_mbind:
    case SYS_move_pages:
    case SYS_migrate_pages:
        return true;
    default:
        return false;
    }
}

/* Once a sandbox has stopped fimrc there is no valid entry, and a call of ours might end the program. */
static bool is_following_calls(void)
{
    return hooks_armed && !services_are_banned();
}

void effect_begin(struct effect *effect)
{
    ASSERT(effect_possible(effect->number) && effect->change_count == 0);
    effect->errno_before = errno;
    effect->outer_hook = reclaim_enter_hook(effect->caller);
    if (!is_following_calls())
        return;
    switch (effect->number) {
    case SYS_mmap:
        begin_mmap(effect);
        break;
    case SYS_munmap:
    case SYS_remap_file_pages:
        announce_unmap(effect, argument_pages(effect));
        break;
    case SYS_mremap:
        begin_mremap(effect);
        break;
    case SYS_madvise:
        begin_madvise(effect);
        break;
    case SYS_process_madvise:
        begin_process_madvise(effect);
        break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        begin_mprotect(effect);
        break;
    case SYS_brk:
        begin_brk(effect);
        break;
    case SYS_mbind:
    case SYS_move_pages:
    case SYS_migrate_pages:
        migration_prepare_call(effect->number, effect->arguments);
        break;
    case SYS_shmat:
        begin_shmat(effect);
        break;
    case SYS_shmdt:
        if (watch_covers_shared_memory())
            announce_and_invalidate(effect, segment_detaching(effect->arguments[0]));
        break;
    default:
        break;
    }
}

static void end_process_madvise(const struct effect *effect, long result)
{
    const struct iovec *vector = (const struct iovec *)effect->arguments[1];
    const size_t length = effect->arguments[2];
    const bool destructive = effect->change_count != 0;

    /* ENOMEM means that a range had a hole, and the advice was still applied around it. */
    const bool applied = result > 0 || (result < 0 && errno == ENOMEM);
    if (!destructive || !applied)
        return;
    for (size_t i = 0; i < length; i++)
        cache_invalidate(round_to_pages((uintptr_t)vector[i].iov_base, vector[i].iov_len), CAUSE_UNMAPPED);
}

/* sbrk returns the break that it really started from. */
static void end_brk(const struct effect *effect, uintptr_t result)
{
    const uintptr_t old_break = effect->increment ? result : effect->break_before;
    const uintptr_t new_break =
        effect->increment ? result + (uintptr_t)effect->increment : effect->arguments[0];

    if (old_break && new_break > old_break)
        mapping_replaced((struct range){round_up_to_page(old_break), round_up_to_page(new_break)});
    if (effect->increment < 0)
        mapping_replaced((struct range){new_break, round_up_to_page(old_break)});
}

static bool maps_plain_memory(const struct effect *effect)
{
    const uintptr_t protection = effect->arguments[2];
    const uintptr_t flags = effect->arguments[3];
    const uintptr_t telling_flags = MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_GROWSDOWN;

    return protection == (PROT_READ | PROT_WRITE) && (flags & telling_flags) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

static void forget_kind(struct range pages)
{
    main_heap_note_change(pages);
    known_mappings_forget(pages);
}

/* New pages prove that whatever lay at their addresses has gone, even if it went unseen. */
static void note_success(const struct effect *effect, uintptr_t result)
{
    switch (effect->number) {
    case SYS_mmap:
        mapping_replaced(mmap_pages(effect, result));
        break;
    case SYS_mremap:
        mapping_replaced(round_to_any_pages(result, effect->arguments[2]));
        if (effect->keeps_watch)
            watched_ranges_add(round_to_pages(result, effect->arguments[2]));
        break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        forget_kind(argument_pages(effect));
        break;
    case SYS_brk:
        end_brk(effect, result);
        break;
    case SYS_shmat:
        mapping_replaced(segment_range((int)effect->arguments[0], result));
        break;
    case SYS_shmdt:
        known_mappings_forget((struct range){effect->arguments[0], effect->arguments[0] + 1});
        break;
    default:
        break;
    }
}

static bool lacked_memory(const struct effect *effect, long result)
{
    const long number = effect->number;
    /* An attempt to grow in place fails as a matter of course. */
    const bool may_move = number == SYS_mremap && (effect->arguments[3] & MREMAP_MAYMOVE);
    const bool takes_memory = may_move || number == SYS_mmap || number == SYS_brk || number == SYS_shmat;

    return unlikely(result == -1) && errno == ENOMEM && takes_memory;
}

/* For a call that has ended. Returns whether it was a collapse that we may have hindered, and no longer do.
 */
static bool clear_way_for_collapse(const struct effect *effect, long result)
{
    const uintptr_t *arguments = effect->arguments;
    const struct iovec only = {(void *)arguments[0], arguments[1]};
    const bool was_busy = result == -1 && (errno == EAGAIN || errno == EBUSY);

    if (!is_following_calls())
        return false;
    /* The kernel reports only its last error, which may hide that a page was pinned. */
    if (effect->number == SYS_madvise && (int)arguments[2] == ADVICE_COLLAPSE && result == -1)
        return (was_busy || cache_may_pin(argument_pages(effect))) &&
               migration_free_for_collapse(&only, 1, 0);
    /* Any other error may mean that the vector is a bad pointer. */
    if (effect->number == SYS_process_madvise && (int)arguments[3] == ADVICE_COLLAPSE &&
        (was_busy || result >= 0))
        return migration_free_for_collapse((const struct iovec *)arguments[1], arguments[2],
                                           was_busy ? 0 : (size_t)result);
    return false;
}

bool effect_calls_for_repeat(struct effect *effect, long result)
{
    if (effect->repeated)
        return false;
    if (!lacked_memory(effect, result))
        effect->repeated = clear_way_for_collapse(effect, result);
    else if (effect->number == SYS_mmap && (effect->arguments[3] & MAP_HUGETLB))
        effect->repeated = reclaim_all_if_convenient(); /* Programs try this as a matter of course. */
    else
        effect->repeated = reclaim_all();
    if (effect->repeated)
        errno = effect->errno_before;
    return effect->repeated;
}

void effect_end(const struct effect *effect, long result)
{
    const bool succeeded = result != -1;
    /* Advice leaves the mappings as they are, and end_brk() knows better what an sbrk took. */
    const bool forgets_ranges =
        effect->number != SYS_madvise && effect->number != SYS_process_madvise && !effect->increment;

    if (effect->number == SYS_userfaultfd && succeeded)
        watcher_stand_down();
    /* A segment is recorded even before the hooks are armed, since it may be registered later. */
    if (effect->number == SYS_shmat && succeeded)
        segment_attached((int)effect->arguments[0], (uintptr_t)result);
    if (effect->number == SYS_process_madvise)
        end_process_madvise(effect, result);
    if (is_following_calls() && succeeded)
        note_success(effect, (uintptr_t)result);
    if (effect->resumes_watch)
        watcher_resume(argument_pages(effect));
    for (uint32_t i = 0; i < effect->change_count; i++) {
        if (forgets_ranges)
            forget_kind(effect->ranges[i]);
        cache_change_end(effect->changes[i]);
    }
    if (hooks_armed && succeeded && effect->number == SYS_mmap && maps_plain_memory(effect))
        new_mappings_add(round_to_pages((uintptr_t)result, effect->arguments[1]));
    reclaim_note_release(effect->released_pins);
    reclaim_leave_hook(effect->outer_hook);
}
