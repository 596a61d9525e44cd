#include "tests/unit/table/ledger.h"

#include "base/fork.h"
#include "base/program_threads.h"

#include <stdlib.h>

atomic_long made, closed, blocks_freed;
uint64_t (*version_of)(struct range range);
void (*during_registration)(void), (*during_close)(void);

static _Atomic(struct registration *)
    everything; /* nothing is freed, so that a use after close is seen as one */
static struct partition partitions[8];
static unsigned partition_count;

static int close_registration(const struct partition *partition, struct entry *entry)
{
    struct registration *registration = entry->handle;

    EXPECT(registration->partition == partition);
    if (during_close)
        during_close();
    EXPECT(!atomic_exchange(&registration->closed, true));
    EXPECT(registration->holders == 0);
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

void start_table(struct cache_config config)
{
    static const struct thread_exit_handlers exit_handlers = {.each = thread_context_release,
                                                              .last = cache_flush};

    config.capacity = config.capacity ? config.capacity : 1 << 14;
    config.idle_timeout_ns = config.idle_timeout_ns ? config.idle_timeout_ns : NEVER;
    config.long_hold_ns = config.long_hold_ns ? config.long_hold_ns : NEVER;
    config.free_block = free_block;
    config.chores = no_chores;
    fork_init();
    program_threads_init(&exit_handlers);
    EXPECT(cache_start(&config));
}

struct partition *open_partition(struct partition partition)
{
    struct partition *opened = &partitions[partition_count++];

    *opened = partition;
    opened->close = close_registration;
    opened->domain = opened;
    opened->salt = partition_count;
    if (opened->keyed)
        opened->exclusive_rights = ANY_REQUEST;
    EXPECT(cache_partition_open(opened));
    return opened;
}

struct range at(uintptr_t offset, size_t size)
{
    return (struct range){BASE + offset, BASE + offset + size};
}

struct request covering(const struct partition *partition, uintptr_t offset, size_t size)
{
    return (struct request){partition, at(offset, size), .rights = RIGHT_SEND,
                            .spare_rights = RIGHTS_ALL & ~RIGHTS_REMOTE, .fit = FIT_COVER};
}

struct request exactly(const struct partition *partition, uintptr_t offset, size_t size, uint64_t key)
{
    return (struct request){partition, at(offset, size), key, .rights = RIGHT_REMOTE_WRITE, .fit = FIT_EXACT};
}

static struct entry *register_for_real(const struct request *request)
{
    struct entry *entry;

    if (request->partition->keyed)
        cache_free_key(request->partition->domain, request->key);
    if (cache_insert_begin(request, request->range, &entry) != INSERT_PENDING)
        return NULL;

    struct registration *registration = calloc(1, sizeof *registration);
    *registration =
        (struct registration){entry_range(entry), request->partition, request->rights, request->key,
                              .version = version_of ? version_of(entry_range(entry)) : 0};
    registration->next = atomic_exchange(&everything, registration);
    if (during_registration)
        during_registration();
    entry->handle = registration;
    if (cache_insert_commit(entry, request, request->rights)) {
        made++;
        return entry;
    }
    cache_insert_abort(entry);
    return NULL;
}

static struct entry *get_inline(const struct request *request)
{
    const struct partition *partition = request->partition;
    const uint32_t kind = kind_of(partition, request->rights);
    const uintptr_t start = request->range.start, size = range_size(request->range);
    const uint64_t tag = tag_of(partition, request->key, request->mr_context);
    const bool tag_is_key = is_exclusive(partition, 0);
    struct thread_context *self = fast_thread_context;
    struct entry *entry = cache_hinted(partition->salt, request->rights, start, size, request->key);

    if (!self)
        return NULL;
    if (cache_get_alone(self, entry, kind, start, size, tag, tag_is_key))
        return entry;
    if (tag_is_key)
        return NULL;
    if (cache_get_shared(self, entry, kind, start, size, tag))
        return entry;
    return cache_get_same_kind(self, entry, kind, start, size, tag, false, request->fit == FIT_COVER) ? entry
                                                                                                      : NULL;
}

struct reference take(struct request request)
{
    const struct partition *partition = request.partition;
    struct reference reference = {0};

    reference.entry = get_inline(&request);
    if (!reference.entry)
        reference.entry = cache_get(&request, &reference.miss);
    reference.hit = reference.entry;
    if (!reference.entry)
        reference.entry = register_for_real(&request);
    if (reference.entry) {
        reference.registration = reference.entry->handle;
        const int others = reference.registration->holders++;
        EXPECT(!reference.registration->closed);
        EXPECT(others == 0 || !partition->exclusive_rights);
        EXPECT(reference.entry->tag == tag_of(partition, request.key, request.mr_context));
    }
    return reference;
}

void give(struct reference reference)
{
    if (!reference.entry)
        return;
    EXPECT(!reference.registration->closed);
    reference.registration->holders--;
    EXPECT(cache_put_inline(reference.entry) == 0);
}

bool use(struct request request)
{
    const struct reference reference = take(request);
    give(reference);
    return reference.hit;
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
