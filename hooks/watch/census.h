/*
 * Keeps the watcher from using up vm.max_map_count. What is mapped beside a watched mapping never merges with
 * it, so each new watch and each cut in an old one may add to the process's mappings. They are counted now
 * and then.
 *
 * The caller holds `watcher_lock`, unless a function says that it may be called anywhere.
 */
#ifndef HOOKS_WATCH_CENSUS_H
#define HOOKS_WATCH_CENSUS_H

#include "hooks/watch/maps.h"

struct census_verdict {
    bool crowded; /* A watch begins only as an exception. */
    bool overrun; /* The old watches have to end. */
};

/* These six may be called anywhere. The first is for a request to watch, even a refused one. */
void census_note_request(void);
/* For a release in a range that may have been watched. */
void census_note_cut(void);
/* For a release that takes all of a watched range. */
void census_note_whole_release(void);
/* For a gap beyond those that hooks/watch/watched_ranges.h has room for. Returns false if none may be left.
 */
bool census_admit_gap(void);
bool census_is_due(void);
/*
 * For a request that is refused for want of room. Now and then it returns true, and lets one more watch
 * begin. What has gone unwatched meanwhile has merged, so that one may serve many buffers.
 */
bool census_grant_exception(void);

bool census_take_exception(void);
struct census_verdict census_take(void);
/* The same as maps_visit(), but it waits for no lock. */
void census_visit(mapping_visitor *visit, void *context);

#endif
