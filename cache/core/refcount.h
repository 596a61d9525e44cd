/*
 * The list of thread contexts, and the counting of references. cache/hit.h explains the protocol. A
 * function here needs the table's lock unless it says otherwise.
 */
#ifndef CACHE_CORE_REFCOUNT_H
#define CACHE_CORE_REFCOUNT_H

#include "cache/types.h"

/* The calling thread's context, or NULL if it has none yet. */
extern HIDDEN __thread struct thread_context *own_thread_context;

void refcount_start(void);
/* The parent's threads keep their references in a forked child, but those being acquired are dropped. */
void refcount_repair_after_fork(void);

/* Returns a vacant context or a new one, or NULL if none can be had. */
struct thread_context *contexts_claim(void);
void contexts_vacate(const struct thread_context *context);
/* Whether this bias owner is a context that no thread has now. */
bool contexts_is_vacant(uint16_t bias_owner);
/* Needs no lock. */
uint64_t contexts_sum_hits(uint32_t counter);
void contexts_clear_hits(uint32_t partition_id);

/* Needs no lock. True where the kernel has no membarrier, so each get and put must make its own fence. */
bool refcount_needs_fence(void);
/* Says that a bias owner or a state has changed, which other threads must see before a sum can be trusted. */
void refcount_note_change(void);
/* Needs no lock. The number of references, which is exact only while no thread can get one. */
uint32_t refcount_sum(const struct entry *entry);
/* Sets each of the entry's counts to zero. Its hits are blocked, and it has been found not to be held. */
void refcount_reset(struct entry *entry);
/* For an entry whose hits are blocked. If it is held, its last holder will see its present state. */
bool refcount_is_held(const struct entry *entry);

#endif
