#include "cache/tree.h"

#include "cache/table.h"

enum side { LEFT, RIGHT };

/* Index 0 stands for no entry: its height and reach stay 0. */
static _Atomic uint32_t root;
static _Atomic uint32_t version; /* odd during a change */

static uint32_t child_of(uint32_t node, enum side side)
{
    return peek(entry_at(node)->child[side]);
}

static uint32_t parent_of(uint32_t node)
{
    return peek(entry_at(node)->parent);
}

static int32_t lean_of(uint32_t node)
{
    return entry_at(child_of(node, RIGHT))->height - entry_at(child_of(node, LEFT))->height;
}

static void attach(uint32_t parent, enum side side, uint32_t node)
{
    poke(*(parent ? &entry_at(parent)->child[side] : &root), node);
    if (node)
        poke(entry_at(node)->parent, parent);
}

static void replace(uint32_t old, uint32_t node)
{
    const uint32_t parent = parent_of(old);
    attach(parent, child_of(parent, RIGHT) == old, node);
}

static void refresh(uint32_t node)
{
    struct entry *entry = entry_at(node);
    const struct entry *left = entry_at(child_of(node, LEFT)), *right = entry_at(child_of(node, RIGHT));
    entry->height = (uint8_t)(1 + larger(left->height, right->height));
    poke(entry->reach, larger(peek(entry->end), larger(peek(left->reach), peek(right->reach))));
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
    poke(version, peek(version) + 1);
    atomic_thread_fence(memory_order_release); /* pairs with the fence in tree_walk_valid() */
}

static void end_change(void)
{
    atomic_store_explicit(&version, peek(version) + 1, memory_order_release); /* pairs with begin_walk() */
}

static bool comes_before(const struct entry *entry, struct range range, uint64_t key)
{
    const struct range own = entry_range(entry);
    if (own.start != range.start)
        return own.start < range.start;
    return own.end != range.end ? own.end < range.end : peek(entry->key) < key;
}

void tree_insert(struct entry *entry)
{
    uint32_t parent = 0;
    enum side side = LEFT;

    for (uint32_t node = peek(root); node; node = child_of(node, side)) {
        parent = node;
        side = comes_before(entry_at(node), entry_range(entry), peek(entry->key));
    }
    begin_change();
    poke(entry->child[LEFT], 0);
    poke(entry->child[RIGHT], 0);
    attach(parent, side, index_of(entry));
    rebalance_upwards(index_of(entry));
    end_change();
}

void tree_erase(struct entry *entry)
{
    const uint32_t node = index_of(entry), left = child_of(node, LEFT), right = child_of(node, RIGHT);
    uint32_t lowest_changed = parent_of(node);

    begin_change();
    if (left && right) {
        uint32_t heir = right;
        while (child_of(heir, LEFT))
            heir = child_of(heir, LEFT);
        lowest_changed = heir;
        if (heir != right) {
            lowest_changed = parent_of(heir);
            replace(heir, child_of(heir, RIGHT));
            attach(heir, RIGHT, right);
        }
        attach(heir, LEFT, left);
        replace(node, heir);
    } else {
        replace(node, left ? left : right);
    }
    rebalance_upwards(lowest_changed);
    end_change();
}

void tree_clear(void)
{
    root = 0;
    version = 0;
}

bool tree_walk_valid(const struct walk *walk)
{
    atomic_thread_fence(memory_order_acquire); /* pairs with the fence in begin_change() */
    return peek(version) == walk->version;
}

/* A changing tree may hold a cycle, so every loop asks this. */
static bool steady(const struct walk *walk)
{
    return peek(version) == walk->version;
}

static void begin_walk(struct walk *walk, uintptr_t starts_by, uintptr_t ends_from)
{
    const uint32_t seen = atomic_load_explicit(&version, memory_order_acquire); /* pairs with end_change() */
    *walk = (struct walk){starts_by, ends_from, seen & ~UINT32_C(1), 0};
}

static bool reaches(const struct walk *walk, uint32_t node)
{
    return node && peek(entry_at(node)->reach) >= walk->ends_from;
}

static struct entry *stop_at(struct walk *walk, uint32_t node)
{
    walk->at = node;
    return node ? entry_at(node) : NULL;
}

/* The first match in a subtree. If one that reaches far enough has none, neither has anything after it. */
static struct entry *descend(struct walk *walk, uint32_t node)
{
    while (reaches(walk, node) && steady(walk)) {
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

struct entry *tree_next(struct walk *walk)
{
    uint32_t node = walk->at;
    while (node && steady(walk)) {
        if (reaches(walk, child_of(node, RIGHT)))
            return descend(walk, child_of(node, RIGHT));
        uint32_t below;
        do {
            below = node;
            node = parent_of(node);
        } while (node && child_of(node, RIGHT) == below && steady(walk));
        if (!node || peek(entry_at(node)->start) > walk->starts_by)
            break;
        if (peek(entry_at(node)->end) >= walk->ends_from)
            return stop_at(walk, node);
    }
    return stop_at(walk, 0);
}

struct entry *tree_overlapping(struct walk *walk, struct range range)
{
    begin_walk(walk, range.end - 1, range.start + 1);
    return range.start < range.end ? descend(walk, peek(root)) : NULL;
}

struct entry *tree_covering(struct walk *walk, struct range range)
{
    begin_walk(walk, range.start, range.end);
    return descend(walk, peek(root));
}

struct entry *tree_from(struct walk *walk, struct range range, uint64_t key)
{
    uint32_t found = 0;

    begin_walk(walk, range.start, range.end);
    for (uint32_t node = peek(root); node && steady(walk);) {
        const bool before = comes_before(entry_at(node), range, key);
        found = before ? found : node;
        node = child_of(node, before);
    }
    return stop_at(walk, found);
}
