/* A back end that only keeps books, and a front end as small as can be. Addresses are never touched. */
#ifndef TESTS_UNIT_LEDGER_H
#define TESTS_UNIT_LEDGER_H

#include "cache/change.h"

#include <check.h>

enum { BASE = 1 << 30, PAGE = 4096 };

struct registration {
    struct range range;
    const struct space *space;
    uint8_t rights;
    uint64_t key;
    uint64_t version;   /* whatever `version_of` said before it was made */
    atomic_int holders; /* by the test's own count */
    atomic_bool closed;
    struct registration *next;
};

struct lease {
    struct entry *entry; /* NULL if the request was not cached */
    struct registration *registration;
    bool hit;
    struct miss miss;
};

extern atomic_long made, closed, blocks_freed;
extern uint64_t (*version_of)(struct range range);
extern void (*during_registration)(void), (*during_close)(void);
extern size_t merge_limit;

void start_table(struct cache_config config);
struct space *open_space(struct space space);
struct request covering(const struct space *space, uintptr_t offset, size_t size);
struct request exactly(const struct space *space, uintptr_t offset, size_t size, uint64_t key);
struct range at(uintptr_t offset, size_t size);

struct lease take(struct request request);
void give(struct lease lease);
bool use(struct request request); /* take and give; whether it hit */

uint64_t random_next(uint64_t *state);
#define EVENTUALLY(condition)                                                                                \
    for (uint32_t attempt = 0; !(condition); sys_pause(attempt++))                                           \
        if (attempt == 400000)                                                                               \
    ck_abort_msg("never true: %s", #condition)
/* Check's own assertions take a lock and write to a file even when they hold. */
#define REQUIRE(condition)                                                                                   \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            ck_abort_msg("false: %s", #condition);                                                           \
    } while (0)

void add_behaviour_tests(TCase *tests);
void add_property_tests(TCase *tests);
void add_thread_tests(TCase *tests);

#endif
