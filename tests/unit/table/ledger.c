#include "tests/unit/table/ledger.h"

#include <stdlib.h>

atomic_long made, closed, blocks_freed;
uint64_t (*version_of)(struct range range);
void (*during_registration)(void), (*during_close)(void);
size_t merge_limit;

static _Atomic(struct registration *)
    everything; /* nothing is freed, so that a use after close is seen as one */
static struct space spaces[8];
static unsigned space_count;

static int close_registration(const struct space *space, struct entry *entry)
{
    struct registration *registration = entry->handle;

    REQUIRE(registration->space == space);
    if (during_close)
        during_close();
    REQUIRE(!atomic_exchange(&registration->closed, true));
    REQUIRE(registration->holders == 0);
    closed++;
    return 0;
}

static void free_block(void *block)
{
    (void)block;
    blocks_freed++;
}

static uint64_t no_chores(uint64_t now)
{
    (void)now;
    return NEVER;
}

static void nothing(void)
{
}

void start_table(struct cache_config config)
{
    config.capacity = config.capacity ? config.capacity : 1 << 14;
    config.idle_timeout_ns = config.idle_timeout_ns ? config.idle_timeout_ns : NEVER;
    config.free_block = free_block;
    config.chores = no_chores;
    config.forked = config.deserted = nothing;
    cache_anchor();
    ck_assert(cache_start(&config));
}

struct space *open_space(struct space space)
{
    struct space *kept = &spaces[space_count++];

    *kept = space;
    kept->close = close_registration;
    kept->domain = kept;
    kept->salt = space_count;
    kept->exclusive |= kept->keyed;
    ck_assert(cache_space_open(kept));
    return kept;
}

struct range at(uintptr_t offset, size_t size)
{
    return (struct range){BASE + offset, BASE + offset + size};
}

struct request covering(const struct space *space, uintptr_t offset, size_t size)
{
    return (struct request){space, at(offset, size), .rights = RIGHT_SEND,
                            .spare_rights = RIGHTS_ALL & ~RIGHTS_REMOTE, .fit = FIT_COVER};
}

struct request exactly(const struct space *space, uintptr_t offset, size_t size, uint64_t key)
{
    return (struct request){space, at(offset, size), key, .rights = RIGHT_REMOTE_WRITE, .fit = FIT_EXACT};
}

static struct entry *register_for_real(const struct request *request)
{
    struct entry *entry;

    if (request->space->keyed)
        cache_free_key(request->space->domain, request->key);
    if (cache_begin(request, request->range, request->fit == FIT_COVER ? merge_limit : 0, &entry) != BEGUN)
        return NULL;
    if (range_size(entry_range(entry)) > range_size(request->range))
        cache_absorb(entry, request->rights);

    struct registration *registration = calloc(1, sizeof *registration);
    *registration = (struct registration){entry_range(entry), request->space, request->rights, request->key,
                                          .version = version_of ? version_of(entry_range(entry)) : 0};
    registration->next = atomic_exchange(&everything, registration);
    if (during_registration)
        during_registration();
    entry->handle = registration;
    if (cache_commit(entry, request, request->rights)) {
        made++;
        return entry;
    }
    cache_abort(entry);
    return NULL;
}

struct lease take(struct request request)
{
    const struct space *space = request.space;
    struct lease lease = {0};

    if (quick_holder)
        lease.entry =
            lease_quick(quick_holder, space->salt, kind_of(space, request.rights), request.range.start,
                        range_size(request.range), request.key, request.tag, &space->exclusive);
    if (!lease.entry)
        lease.entry = cache_lookup(&request, &lease.miss);
    lease.hit = lease.entry;
    if (!lease.entry)
        lease.entry = register_for_real(&request);
    if (lease.entry) {
        lease.registration = lease.entry->handle;
        const int others = lease.registration->holders++;
        REQUIRE(!lease.registration->closed);
        REQUIRE(others == 0 || !space->exclusive);
        REQUIRE(lease.entry->tag == request.tag);
    }
    return lease;
}

void give(struct lease lease)
{
    if (!lease.entry)
        return;
    REQUIRE(!lease.registration->closed);
    lease.registration->holders--;
    REQUIRE(lease_return(lease.entry) == 0);
}

bool use(struct request request)
{
    const struct lease lease = take(request);
    give(lease);
    return lease.hit;
}

uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return *state >> 33;
}

int main(void)
{
    Suite *suite = suite_create("table");
    TCase *tests = tcase_create("table");

    tcase_set_timeout(tests, 240);
    add_behaviour_tests(tests);
    add_property_tests(tests);
    add_thread_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
