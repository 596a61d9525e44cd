/* A hash table of the entries whose keys the program chose, by domain and key. It needs the table's lock. */
#ifndef CACHE_CORE_KEYS_H
#define CACHE_CORE_KEYS_H

#include "cache/types.h"

bool keys_start(void);
void keys_clear(void);
/* These two pass by an entry whose key the provider chose. */
void keys_add(struct entry *entry);
void keys_remove(const struct entry *entry);
/* Returns the next entry with this key, or the first if `after` is NULL. */
struct entry *keys_next(const void *domain, uint64_t key, const struct entry *after);

#endif
