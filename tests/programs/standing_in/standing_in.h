/*
 * Programs for which libfabric's own cache on verbs registers little. Most print their real registrations.
 * The domain has no FI_MR_LOCAL, so rxm itself registers the source of each write.
 */
#ifndef TESTS_PROGRAMS_STANDING_IN_STANDING_IN_H
#define TESTS_PROGRAMS_STANDING_IN_STANDING_IN_H

#include "tests/programs/support/endpoints.h"
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

enum { MESSAGE = 16 << 10, POOL = 2 << 20, TURNS = 20 };

#define EVERY_RIGHT (FI_READ | FI_WRITE | FI_SEND | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)

extern struct connection pair;
extern char *window; /* Every write lands here. */
extern struct fid_mr *window_region;
extern long registrations_before;

long real_registrations(void);
/* Opens the pair with these words for hints_with(), and starts the count that finish() prints. */
void start(const char *words);
void finish(void);
void write_from(const char *source);
/* Asks for two new buffers in turn. */
void alternate(struct fid_domain *domain, size_t size, uint64_t access);

#endif
