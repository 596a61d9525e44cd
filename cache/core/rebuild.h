/*
 * Makes the table usable in a forked child. This is put off until the child first uses the table, since most
 * children only call exec. Program context, with no lock held.
 */
#ifndef CACHE_CORE_REBUILD_H
#define CACHE_CORE_REBUILD_H

/* Does nothing if the table is running. */
void table_rebuild_if_forked(void);
/* Allows hits, once the table has been started or rebuilt. */
void table_set_running(void);

#endif
