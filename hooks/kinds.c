/*
 * Whether a range may be cached. The kernel's answer for a mapping is remembered until a hook or an event
 * says that the mapping has changed.
 */
#include "hooks/internal.h"

enum { MEMOS = 64, MOST_MAPPINGS = 256, LARGEST_GUARD = 1 << 20, LOCK_ATTEMPTS = 10 };

/* A mapping's start is aligned, so its low bits carry the rest. A word of 0 is an empty memo. */
enum { MEMO_KIND = 0x7, MEMO_WATCHED = 0x8, MEMO_ASKED = 0x10, MEMO_FLAGS = 0xff };

struct memo {
    _Atomic uintptr_t word, end;
};

/* Readers and writers hold the lock. kinds_forget() cannot wait for it, and only ever empties a memo. */
static struct lock memo_lock;
static struct memo memos[MEMOS];
static _Atomic uint32_t memos_used;
static uint32_t next_victim;

/* Any change made while the kernel is being asked keeps the answer from being remembered. */
static atomic_bool asking;
static _Atomic uint64_t changes_while_asking;

/* `word` is the memo's, read once. */
static struct range memo_range(const struct memo *memo, uintptr_t word)
{
    return (struct range){word & ~(uintptr_t)MEMO_FLAGS, peek(memo->end)};
}

void kinds_forget(struct range range)
{
    /* Pairs with learn(): either it sees this count rise, or we see its memo. */
    if (asking)
        changes_while_asking++;
    for (uint32_t i = 0; i < memos_used; i++) {
        const uintptr_t word = memos[i].word;
        if (word && range_overlaps(range, memo_range(&memos[i], word)))
            memos[i].word = 0;
    }
}

void kinds_forked(void)
{
    memo_lock.word = 0;
    asking = false;
    kinds_forget(EVERYTHING);
}

/* `asked` says whether the watcher has had its chance at the mapping. */
static bool recall(uintptr_t address, struct mapping *mapping, bool *asked)
{
    for (uint32_t i = 0; i < peek(memos_used); i++) {
        const uintptr_t word = memos[i].word;
        const struct range range = memo_range(&memos[i], word);
        if (word && range.start <= address && address < range.end) {
            *mapping = (struct mapping){range, word & MEMO_KIND, word & MEMO_WATCHED};
            *asked = word & MEMO_ASKED;
            return true;
        }
    }
    return false;
}

static struct memo *remember(const struct mapping *mapping, bool asked)
{
    struct memo *memo = NULL;

    for (uint32_t i = 0; i < peek(memos_used); i++) {
        const uintptr_t word = peek(memos[i].word);
        if (!word || range_overlaps(mapping->range, memo_range(&memos[i], word))) {
            memos[i].word = 0;
            memo = &memos[i];
        }
    }
    if (!memo)
        memo = &memos[peek(memos_used) < MEMOS ? memos_used++ : next_victim++ % MEMOS];
    memo->word = 0;
    poke(memo->end, mapping->range.end);
    memo->word = mapping->range.start | mapping->kind | (mapping->watched ? MEMO_WATCHED : 0) |
                 (asked ? MEMO_ASKED : 0);
    return memo;
}

static bool cacheable(enum mapping_kind kind)
{
    return kind == KIND_PRIVATE || (kind == KIND_SHARED && hooks_config.shared_memory);
}

/* Keeps the part that holds `address`. */
static void split_at_stack(struct mapping *mapping, uintptr_t address)
{
    const uintptr_t border = mapping->kind == KIND_PRIVATE ? stacks_end_in(mapping->range) : 0;

    if (address < border)
        *mapping = (struct mapping){{mapping->range.start, border}, KIND_STACK, false};
    else if (border)
        mapping->range.start = border;
}

/* A stack that glibc keeps for a later thread shows only by its guard, and may have merged with what lies
 * above. */
static bool may_begin_with_stack(const struct mapping *mapping)
{
    struct mapping below;

    return mapping->kind == KIND_PRIVATE && maps_query(mapping->range.start - 1, &below) &&
           below.kind == KIND_RESERVED && range_size(below.range) <= LARGEST_GUARD;
}

/*
 * userfaultfd accepts a range with holes, and one may have been made unseen since we asked. What is mapped
 * there later is not watched, and so does not merge with what is.
 */
static bool confirm(struct mapping *mapping, uintptr_t address)
{
    struct mapping now;

    if (!maps_query(address, &now) || now.range.start > address)
        return false;
    mapping->range = (struct range){larger(mapping->range.start, now.range.start),
                                    smaller(mapping->range.end, now.range.end)};
    return true;
}

/* An arena grows by opening up the reserve above it. Watched in advance, each new piece merges with the rest.
 */
static void watch_reserve_above(struct range mapping)
{
    struct mapping above;

    if (maps_query(mapping.end, &above) && above.range.start == mapping.end && above.kind == KIND_RESERVED &&
        range_size(above.range) > LARGEST_GUARD)
        watcher_add(above.range);
}

/* The answer holds for the caller's own range, which its pending entry guards, even if it is not remembered.
 */
static bool learn(struct range range, bool watch, struct mapping *mapping)
{
    asking = true;
    const uint64_t changes = changes_while_asking;
    const bool found = maps_query(range.start, mapping) && mapping->range.start <= range.start;

    if (found) {
        const struct range whole = mapping->range;
        split_at_stack(mapping, range.start);
        watch = watch && cacheable(mapping->kind);
        mapping->watched = watch && watcher_add(whole) && confirm(mapping, range.start);
        if (mapping->watched)
            watch_reserve_above(whole);
        else if (may_begin_with_stack(mapping))
            mapping->range.start = range.start & -sys_page_size();
        struct memo *memo = remember(mapping, watch || !cacheable(mapping->kind));
        if (changes_while_asking != changes)
            memo->word = 0;
    }
    asking = false;
    return found;
}

static enum verdict judge_kind(const struct mapping *mapping)
{
    if (mapping->kind == KIND_READ_ONLY || mapping->kind == KIND_RESERVED)
        return MEMORY_READ_ONLY;
    if (mapping->kind == KIND_STACK)
        return MEMORY_STACK;
    return cacheable(mapping->kind) ? MEMORY_WATCHED : MEMORY_SHARED;
}

static enum verdict judge(struct range range, bool pins, struct mapping *mapping)
{
    const bool watch = pins && hooks_config.watcher != WATCHER_NEVER;
    bool asked = false;

    if (!recall(range.start, mapping, &asked) || (watch && !asked))
        if (!learn(range, watch, mapping))
            return MEMORY_UNKNOWN;

    const enum verdict verdict = judge_kind(mapping);
    if (verdict != MEMORY_WATCHED || !pins || mapping->watched)
        return verdict;
    return hooks_config.watcher != WATCHER_REQUIRED && hooks_see_everything() ? MEMORY_WATCHED
                                                                              : MEMORY_UNWATCHED;
}

static enum verdict judge_all(struct range range, bool pins, uint32_t *kinds_seen)
{
    enum verdict verdict = MEMORY_WATCHED;
    struct mapping mapping = {{0, 0}, KIND_NONE, false};

    for (uint32_t count = 0; verdict == MEMORY_WATCHED && range.start < range.end; count++) {
        verdict = count < MOST_MAPPINGS ? judge(range, pins, &mapping) : MEMORY_UNKNOWN;
        range.start = mapping.range.end;
        *kinds_seen |= 1U << mapping.kind;
    }
    return verdict;
}

enum verdict hooks_watch(struct range range, bool pins)
{
    uint32_t kinds_seen = 0;

    if (pins && !watcher_start())
        selftest_mapping_calls(); /* the hooks are all there is, and may have been cut off since */
    lock_take(&memo_lock);
    const enum verdict verdict = judge_all(range, pins, &kinds_seen);
    lock_drop(&memo_lock);
    return verdict;
}

bool kinds_all_private(struct range range)
{
    uint32_t kinds_seen = 0;

    for (uint32_t attempt = 0; !lock_try(&memo_lock); attempt++) {
        if (attempt == LOCK_ATTEMPTS) /* its holder may be allocating */
            return false;
        sys_pause(attempt);
    }
    const bool private =
        judge_all(range, false, &kinds_seen) == MEMORY_WATCHED && kinds_seen == 1U << KIND_PRIVATE;
    lock_drop(&memo_lock);
    return private;
}

enum verdict hooks_recall(struct range range)
{
    struct mapping mapping;
    bool asked;

    lock_take(&memo_lock);
    const bool known = recall(range.start, &mapping, &asked);
    lock_drop(&memo_lock);
    return known ? judge_kind(&mapping) : MEMORY_WATCHED;
}
