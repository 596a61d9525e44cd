#include "cache/core/tree.h"

#include "cache/core/mutex.h"
#include "cache/core/table.h"

enum side { LEFT, RIGHT };

/* Index 0 stands for no entry: its height and reach stay 0. */
static PER_PROCESS _Atomic uint32_t root;
static PER_PROCESS _Atomic uint32_t version; /* It is odd during a change. */

static uint32_t child_of(uint32_t node, enum side side)
{
    return load_relaxed(entry_at(node)->node.child[side]);
}

static uint32_t parent_of(uint32_t node)
{
    return load_relaxed(entry_at(node)->node.parent);
}

static int32_t lean_of(uint32_t node)
{
    return entry_at(child_of(node, RIGHT))->node.height - entry_at(child_of(node, LEFT))->node.height;
}

static void attach(uint32_t parent, enum side side, uint32_t node)
{
    if (parent)
        store_relaxed(entry_at(parent)->node.child[side], node);
    else
        store_relaxed(root, node);
    if (node)
        store_relaxed(entry_at(node)->node.parent, parent);
}

static void replace(uint32_t old, uint32_t node)
{
    const uint32_t parent = parent_of(old);
    attach(parent, child_of(parent, RIGHT) == old, node);
}

static uint8_t true_height(uint32_t node)
{
    const uint8_t left = entry_at(child_of(node, LEFT))->node.height;
    const uint8_t right = entry_at(child_of(node, RIGHT))->node.height;

    return (uint8_t)(1 + max_u64(left, right));
}

static uintptr_t true_reach(uint32_t node)
{
    const uintptr_t left = load_relaxed(entry_at(child_of(node, LEFT))->node.reach);
    const uintptr_t right = load_relaxed(entry_at(child_of(node, RIGHT))->node.reach);

    return max_u64(load_relaxed(entry_at(node)->end), max_u64(left, right));
}

static void refresh(uint32_t node)
{
    entry_at(node)->node.height = true_height(node);
    store_relaxed(entry_at(node)->node.reach, true_reach(node));
}

/* Lifts the child on `side` above the node, and returns it. */
static uint32_t rotate(uint32_t node, enum side side)
{
    const uint32_t lifted = child_of(node, side);
    replace(node, lifted);
    attach(node, side, child_of(lifted, !side));
    attach(lifted, !side, node);
    refresh(node);
    refresh(lifted);
    return lifted;
}

static void rebalance_upwards(uint32_t node)
{
    for (; node; node = parent_of(node)) {
        const int32_t lean = lean_of(node);
        if (lean >= -1 && lean <= 1) {
            refresh(node);
            continue;
        }
        const enum side heavy = lean > 0;
        if (lean_of(child_of(node, heavy)) * lean < 0)
            rotate(child_of(node, heavy), !heavy);
        node = rotate(node, heavy);
    }
}

static void begin_change(void)
{
    ASSERT_TABLE_LOCKED();
    store_relaxed(version, load_relaxed(version) + 1);
    atomic_thread_fence(memory_order_release); /* This pairs with the fence in tree_walk_valid(). */
}

static void end_change(void)
{
    atomic_store_explicit(&version, load_relaxed(version) + 1,
                          memory_order_release); /* This pairs with begin_walk(). */
}

static bool comes_before(const struct entry *entry, struct range range, uint64_t key)
{
    const struct range own = entry_range(entry);
    if (own.start != range.start)
        return own.start < range.start;
    if (own.end != range.end)
        return own.end < range.end;
    return entry_key(entry) < key;
}

void tree_insert(struct entry *entry)
{
    uint32_t parent = 0;
    enum side side = LEFT;

    for (uint32_t node = load_relaxed(root); node; node = child_of(node, side)) {
        parent = node;
        /* Equal entries stand in the order of their insertion. */
        side = comes_before(entry, entry_range(entry_at(node)), entry_key(entry_at(node))) ? LEFT : RIGHT;
    }
    begin_change();
    store_relaxed(entry->node.child[LEFT], 0);
    store_relaxed(entry->node.child[RIGHT], 0);
    attach(parent, side, index_of(entry));
    rebalance_upwards(index_of(entry));
    /* Whoever sees this count also sees that the change has begun. */
    atomic_store_explicit(&tree_insertions, load_relaxed(tree_insertions) + 1, memory_order_release);
    end_change();
}

void tree_erase(struct entry *entry)
{
    const uint32_t node = index_of(entry), left = child_of(node, LEFT), right = child_of(node, RIGHT);
    uint32_t lowest_changed = parent_of(node);

    begin_change();
    if (left && right) {
        uint32_t successor = right;
        while (child_of(successor, LEFT))
            successor = child_of(successor, LEFT);
        lowest_changed = successor;
        if (successor != right) {
            lowest_changed = parent_of(successor);
            replace(successor, child_of(successor, RIGHT));
            attach(successor, RIGHT, right);
        }
        attach(successor, LEFT, left);
        replace(node, successor);
    } else {
        replace(node, left ? left : right);
    }
    rebalance_upwards(lowest_changed);
    end_change();
}

uint32_t tree_validate(void)
{
    const struct entry *previous = NULL;
    struct walk walk;
    uint32_t count = 0;

    ASSERT_TABLE_LOCKED();
    FOR_OVERLAPPING (entry, &walk, EVERYTHING) {
        const uint32_t node = index_of(entry);

        ASSERT(!previous || !comes_before(entry, entry_range(previous), entry_key(previous)));
        ASSERT(lean_of(node) >= -1 && lean_of(node) <= 1);
        ASSERT(entry->node.height == true_height(node));
        ASSERT(load_relaxed(entry->node.reach) == true_reach(node));
        previous = entry;
        count++;
    }
    return count;
}

bool tree_walk_valid(const struct walk *walk)
{
    atomic_thread_fence(memory_order_acquire); /* This pairs with the fence in begin_change(). */
    return load_relaxed(version) == walk->version;
}

/* A changing tree may hold a cycle, so every loop asks this. */
static bool unchanged(const struct walk *walk)
{
    return load_relaxed(version) == walk->version;
}

static void begin_walk(struct walk *walk, uintptr_t starts_by, uintptr_t ends_from)
{
    const uint32_t seen =
        atomic_load_explicit(&version, memory_order_acquire); /* This pairs with end_change(). */
    *walk = (struct walk){starts_by, ends_from, seen & ~UINT32_C(1), 0};
}

static bool reaches(const struct walk *walk, uint32_t node)
{
    return node && load_relaxed(entry_at(node)->node.reach) >= walk->ends_from;
}

static struct entry *stop_at(struct walk *walk, uint32_t node)
{
    walk->at = node;
    return node ? entry_at(node) : NULL;
}

/*
 * Finds the first match in a subtree. If a subtree reaches far enough but has no match, nothing later has
 * one.
 */
static struct entry *descend(struct walk *walk, uint32_t node)
{
    while (reaches(walk, node) && unchanged(walk)) {
        const struct range range = entry_range(entry_at(node));
        if (reaches(walk, child_of(node, LEFT)))
            node = child_of(node, LEFT);
        else if (range.start > walk->starts_by)
            break;
        else if (range.end >= walk->ends_from)
            return stop_at(walk, node);
        else
            node = child_of(node, RIGHT);
    }
    return stop_at(walk, 0);
}

void tree_skip_to(struct walk *walk, const struct entry *entry)
{
    walk->at = index_of(entry);
}

struct entry *tree_next(struct walk *walk)
{
    uint32_t node = walk->at;
    while (node && unchanged(walk)) {
        if (reaches(walk, child_of(node, RIGHT)))
            return descend(walk, child_of(node, RIGHT));
        uint32_t below;
        do {
            below = node;
            node = parent_of(node);
        } while (node && child_of(node, RIGHT) == below && unchanged(walk));
        if (!node || load_relaxed(entry_at(node)->start) > walk->starts_by)
            break;
        if (load_relaxed(entry_at(node)->end) >= walk->ends_from)
            return stop_at(walk, node);
    }
    return stop_at(walk, 0);
}

struct entry *tree_overlapping(struct walk *walk, struct range range)
{
    begin_walk(walk, range.end - 1, range.start + 1);
    return range.start < range.end ? descend(walk, load_relaxed(root)) : NULL;
}

struct entry *tree_covering(struct walk *walk, struct range range)
{
    begin_walk(walk, range.start, range.end);
    return descend(walk, load_relaxed(root));
}

struct entry *tree_from(struct walk *walk, struct range range, uint64_t key)
{
    uint32_t found = 0;

    begin_walk(walk, range.start, range.end);
    for (uint32_t node = load_relaxed(root); node && unchanged(walk);) {
        const bool before = comes_before(entry_at(node), range, key);
        if (!before)
            found = node;
        node = child_of(node, before);
    }
    return stop_at(walk, found);
}

__attribute__((flatten)) bool tree_surely_clear(struct range range)
{
    struct walk walk;

    return !tree_overlapping(&walk, range) && tree_walk_valid(&walk);
}

struct range tree_gap_around(struct range range)
{
    struct range gap = EVERYTHING;
    struct walk walk;

    begin_walk(&walk, range.end - 1, range.start + 1);
    for (uint32_t node = load_relaxed(root); node && unchanged(&walk);) {
        const struct range taken = entry_range(entry_at(node));

        if (taken.start >= range.end) {
            gap.end = taken.start;
            node = child_of(node, LEFT);
        } else {
            const uintptr_t left_reach = load_relaxed(entry_at(child_of(node, LEFT))->node.reach);

            gap.start = max_u64(gap.start, max_u64(taken.end, left_reach));
            node = child_of(node, RIGHT);
        }
    }
    return tree_walk_valid(&walk) ? gap : (struct range){0, 0};
}
