/*
 * The entries in order of start, end and key, as an AVL tree in which each node knows how far its subtree
 * reaches. A change needs the table's lock. A walk needs none, and may run anywhere: it ends early if the
 * tree changes, and tree_walk_valid() says so.
 */
#ifndef CACHE_CORE_TREE_H
#define CACHE_CORE_TREE_H

#include "cache/types.h"

void tree_insert(struct entry *entry);
void tree_erase(struct entry *entry);
/* Needs the lock. Asserts that the tree is ordered and balanced, and returns the number of its entries. */
uint32_t tree_validate(void);

/* A walk visits the entries that start at or before `starts_by` and end at or after `ends_from`. */
struct walk {
    uintptr_t starts_by, ends_from;
    uint32_t version;
    uint32_t at;
};

/* Each of these returns the first entry of a walk, or NULL. */
struct entry *tree_overlapping(struct walk *walk, struct range range);
struct entry *tree_covering(struct walk *walk, struct range range);
/* Starts at the first entry with this range and key. The caller stops when they no longer match. */
struct entry *tree_from(struct walk *walk, struct range range, uint64_t key);

/* Makes the walk go on from this entry. If that has left the tree meanwhile, the walk may end early. */
void tree_skip_to(struct walk *walk, const struct entry *entry);
struct entry *tree_next(struct walk *walk);
/* Whether the walk so far has seen one unchanging tree. */
bool tree_walk_valid(const struct walk *walk);
/* True only if no entry overlaps the range. */
bool tree_surely_clear(struct range range);
/* The widest range around this one that has no entry. If there is none, the result does not cover it. */
struct range tree_gap_around(struct range range);

#define FOR_OVERLAPPING(each, walk, range)                                                                   \
    for (struct entry *each = tree_overlapping(walk, range); each; (each) = tree_next(walk))

#endif
