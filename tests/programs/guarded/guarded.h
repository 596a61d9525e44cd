/* What the cases of `guarded` share. messages.c defines it. */
#ifndef TESTS_GUARDED_GUARDED_H
#define TESTS_GUARDED_GUARDED_H

#include "tests/fakes/efa/efa.h"
#include "tests/programs/support/endpoints.h"

struct pair {
    struct connection connection;
    char *inbox;
};

extern const struct efa_counters *device;
extern struct pair pair;

struct pair open_pair(void);
void send_from(char *buffer);
/* Returns a buffer that the provider's cache holds. */
char *cached_buffer(void);
void replace_between_messages(void);

#endif
