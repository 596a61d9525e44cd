/* A back end that only keeps books, and a front end as small as can be. Addresses are never touched. */
#ifndef TESTS_UNIT_LEDGER_H
#define TESTS_UNIT_LEDGER_H

#include "base/clock.h"
#include "cache/blocks.h"
#include "cache/cache.h"
#include "cache/changes.h"
#include "cache/hit.h"
#include "cache/invalidate.h"
#include "tests/harness/expect.h"

#include <check.h>

enum { BASE = 1 << 30, PAGE = 4096 };

struct registration {
    struct range range;
    const struct partition *partition;
    uint8_t rights;
    uint64_t key;
    uint64_t version;   /* whatever `version_of` said before it was made */
    atomic_int holders; /* by the test's own count */
    atomic_bool closed;
    struct registration *next;
};

struct reference {
    struct entry *entry; /* NULL if the request was not cached */
    struct registration *registration;
    bool hit;
    struct miss miss;
};

extern atomic_long made, closed, blocks_freed;
extern uint64_t (*version_of)(struct range range);
extern void (*during_registration)(void), (*during_close)(void);

void start_table(struct cache_config config);
struct partition *open_partition(struct partition partition);
struct request covering(const struct partition *partition, uintptr_t offset, size_t size);
struct request exactly(const struct partition *partition, uintptr_t offset, size_t size, uint64_t key);
struct range at(uintptr_t offset, size_t size);

struct reference take(struct request request);
void give(struct reference reference);
bool use(struct request request); /* take and give; whether it hit */

uint64_t random_next(uint64_t *state);
void add_behaviour_tests(TCase *tests);
void add_property_tests(TCase *tests);
void add_thread_tests(TCase *tests);

#endif
