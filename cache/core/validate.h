/*
 * Checks, in a debug build, that the entries, the lists, the tree and the indexes agree. Needs the table's
 * lock.
 */
#ifndef CACHE_CORE_VALIDATE_H
#define CACHE_CORE_VALIDATE_H

/* A large table is checked on only some calls, so that each costs a constant time on average. */
void table_validate(void);

#endif
