/* Settings and assertions that several suites share. */
#ifndef TESTS_SUITES_CHECKS_H
#define TESTS_SUITES_CHECKS_H

#include "tests/harness/harness.h"

/* So that expiry never stands in for an invalidation. */
#define PATIENT "FIMRC_IDLE_TIMEOUT=never "
/* Under a memlock limit no region serves a part of its range unless the user says that there is room. */
#define ROOM_FOR_PARTS (memlock_is_tight() ? "FIMRC_MAX_BYTES=64M" : "")
/* libfabric has a cache of its own on verbs, which is on by default. */
#define OWN_CACHE_ON ""
#define OWN_CACHE_OFF "FI_MR_CACHE_MAX_COUNT=0 "
/* Each way is a process, and would write a report. */
#define STALE_SETTINGS PATIENT "FIMRC_STATS=off TIMEOUT=300 "

/* Runs a case of `safety` with userfaultfd and without, since either layer could hide the other's fault. */
static inline struct run passes_either_way(const char *settings, const char *arguments)
{
    passes(run_preloaded(PATIENT "FIMRC_USERFAULTFD=no %s safety %s", settings, arguments));
    return passes(run_preloaded(PATIENT "%s safety %s", settings, arguments));
}

/* What the report says of a layer. Its note must contain `note`. */
static inline void expect_layer(struct run run, const char *name, bool active, const char *note)
{
    const json_t *layer = json_object_get(json_object_get(run.report, "layers"), name);

    EXPECT_MSG(layer, "the report of %s has no layer %s", run.command, name);
    const char *text = json_string_value(json_object_get(layer, "note"));
    EXPECT_MSG(json_is_true(json_object_get(layer, "active")) == active, "%s: the layer %s is %s (%s)",
               run.command, name, active ? "not active" : "active", text);
    EXPECT_CONTAINS(text, note);
}

#endif
