/* A domain of a real provider that sends to itself, to show which bytes a region carries. */
#ifndef TESTS_PROGRAMS_SUPPORT_ECHO_H
#define TESTS_PROGRAMS_SUPPORT_ECHO_H

#include "tests/programs/support/connection.h"

#include <pthread.h>

struct echo {
    struct connection connection;
    pthread_mutex_t lock;
    size_t packet; /* The most that the provider hands to the device as it is, with the region's own key. */
    char *inbox;
    struct fid_mr *inbox_region;
};

/* `provider` is "verbs", or "efa" for a domain without FI_MR_LOCAL on the stand-in device. */
struct echo *open_echo(const char *provider);
/* Whether sends through the region deliver what the range holds now. Any thread may call it. */
bool echo_matches(struct echo *echo, struct fid_mr *region, const char *start, size_t length);
/* What the whole process has pinned on that provider's device. */
long echo_pinned_kib(void);

#endif
