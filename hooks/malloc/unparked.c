#include "hooks/malloc/unparked.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/syscall.h"
#include "hooks/malloc/tracking.h"
#include "hooks/mmap/reclaim.h"

enum { SLOTS = 64, BUCKET_BITS = 10 };

struct slot {
    struct range block; /* It starts at 0 in an empty slot. */
    uint64_t review_ns;
    size_t slack;
    uint32_t idle_turns;
    bool may_be_wasted, wasted;
};

#define FOR_EACH_SLOT(each) for (struct slot *each = slots; (each) < slots + SLOTS; (each)++)

static INHERITED struct slot slots[SLOTS];
static INHERITED uint32_t next_slot;
static INHERITED _Atomic size_t total_slack, wasted_bytes;
static INHERITED _Atomic uint8_t buckets[1 << BUCKET_BITS]; /* How many of the slots' blocks hash to each. */

static _Atomic uint8_t *bucket_of(struct range block)
{
    return &buckets[hash_u64(block.start) >> (64 - BUCKET_BITS)];
}

static void empty_slot(struct slot *slot)
{
    if (slot->block.start)
        --*bucket_of(slot->block);
    *slot = (struct slot){0};
}

static bool awaits_review(const struct slot *slot)
{
    return slot->block.start && slot->review_ns != NEVER;
}

static struct slot *find_slot(struct range block)
{
    FOR_EACH_SLOT (slot)
        if (slot->block.start == block.start)
            return slot;
    return NULL;
}

static struct slot *find_spare_slot(void)
{
    for (uint32_t tries = 0; tries < SLOTS; tries++) {
        struct slot *slot = &slots[next_slot++ % SLOTS];

        if (!awaits_review(slot) && !slot->slack && !slot->wasted)
            return slot;
    }
    return NULL;
}

/* The least charge keeps blocks with slack from taking more than half of the slots. */
static size_t slack_of(struct range block, size_t size)
{
    const size_t least_charge = SPARE_BYTES / (SLOTS / 2);

    if (range_size(block) < LARGE_BLOCK || range_size(block) - size <= sys_page_size())
        return 0;
    return max_u64(range_size(block) - size, least_charge);
}

static void set_wasted(struct slot *slot, bool wasted)
{
    if (!slot->may_be_wasted || slot->wasted == wasted)
        return;
    slot->wasted = wasted;
    if (wasted)
        wasted_bytes += range_size(slot->block);
    else
        wasted_bytes -= range_size(slot->block);
}

bool unparked_has_room_for_slack(struct range block, size_t size)
{
    return total_slack + slack_of(block, size) <= SPARE_BYTES;
}

bool unparked_add(struct range block, size_t size, bool may_be_wasted, uint32_t idle_turns,
                  uint64_t review_ns)
{
    struct slot *slot = find_spare_slot();

    if (!slot)
        return false;
    empty_slot(slot);
    ++*bucket_of(block);
    *slot = (struct slot){
        .block = block,
        .review_ns = review_ns,
        .slack = slack_of(block, size),
        .idle_turns = idle_turns,
        .may_be_wasted = may_be_wasted,
    };
    total_slack += slot->slack;
    return true;
}

bool unparked_remove(struct range block, uint32_t *idle_turns)
{
    struct slot *slot = find_slot(block);

    if (!slot)
        return false;
    *idle_turns = slot->idle_turns;
    total_slack -= slot->slack;
    set_wasted(slot, false);
    empty_slot(slot);
    return true;
}

void unparked_suspect_due_by(uint64_t review_ns)
{
    FOR_EACH_SLOT (slot)
        if (awaits_review(slot) && slot->review_ns <= review_ns)
            set_wasted(slot, true);
}

size_t unparked_wasted_bytes(void)
{
    return load_relaxed(wasted_bytes);
}

bool unparked_may_be_charged(struct range block)
{
    return (load_relaxed(total_slack) || load_relaxed(wasted_bytes)) && load_relaxed(*bucket_of(block));
}

uint64_t unparked_next_review_ns(void)
{
    uint64_t earliest_ns = NEVER;

    FOR_EACH_SLOT (slot)
        if (awaits_review(slot))
            earliest_ns = min_u64(earliest_ns, slot->review_ns);
    return earliest_ns;
}

bool unparked_take_due_review(uint64_t now_ns, struct range *block)
{
    FOR_EACH_SLOT (slot) {
        if (awaits_review(slot) && slot->review_ns <= now_ns) {
            *block = slot->block;
            slot->review_ns = NEVER;
            return true;
        }
    }
    return false;
}

void unparked_end_review(struct range block, bool in_use)
{
    struct slot *slot = find_slot(block);

    if (slot)
        set_wasted(slot, !in_use);
}
