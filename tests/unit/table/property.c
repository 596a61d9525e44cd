/* Seeded sequences of requests, closes and invalidations, against a plain list. _i is the seed. */
#include "tests/unit/table/ledger.h"

#include "cache/blocks.h"
#include "cache/core/fine_filter.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"

enum { STEPS = 6000, MOST_HELD = 24, SPAN = 96 };

static struct {
    struct registration *registration;
    void *mr_context;
} list[STEPS];
static int listed;

static bool serves(int i, const struct request *request)
{
    const struct registration *r = list[i].registration;
    const bool same_start = r->range.start == request->range.start,
               same_end = r->range.end == request->range.end;

    return r->partition == request->partition && r->key == request->key &&
           r->range.start <= request->range.start && r->range.end >= request->range.end &&
           (request->fit == FIT_COVER || same_start) && (request->fit != FIT_EXACT || same_end) &&
           !(request->rights & ~r->rights) && !(r->rights & ~request->rights & ~request->spare_rights) &&
           (r->holders == 0 ||
            (!r->partition->exclusive_rights && list[i].mr_context == request->mr_context));
}

static struct range random_range(uint64_t *seed, unsigned longest)
{
    return at(random_next(seed) % SPAN * 1000, (1 + random_next(seed) % longest) * 1000);
}

static struct request random_request(uint64_t *seed, struct partition **partitions)
{
    static const uint8_t rights[] = {RIGHT_SEND, RIGHT_SEND | RIGHT_RECV, RIGHT_REMOTE_READ, RIGHTS_REMOTE};
    struct request request = {
        .partition = partitions[random_next(seed) % 3],
        .range = random_range(seed, 4),
        .mr_context = (void *)(random_next(seed) % 2),
        .rights = rights[random_next(seed) % 4],
    };

    if (request.partition->keyed) {
        /* Ranges share keys, but each keeps to one, or the table would stop admitting them. */
        request.key = request.range.start + range_size(request.range) % 2;
    } else if (!(request.rights & RIGHTS_REMOTE)) {
        request.spare_rights = RIGHTS_ALL & ~RIGHTS_REMOTE;
        request.fit = random_next(seed) % 4 ? FIT_COVER : FIT_SAME_START;
    }
    return request;
}

static void forget_if(bool (*gone)(const struct registration *, const struct request *),
                      struct request request)
{
    for (int i = listed; i-- > 0;)
        if (gone(list[i].registration, &request))
            list[i] = list[--listed];
}

static bool overlaps(const struct registration *r, const struct request *request)
{
    return r->range.start < request->range.end && request->range.start < r->range.end;
}

static bool idle_with_key(const struct registration *r, const struct request *request)
{
    return r->partition == request->partition && r->partition->keyed && r->key == request->key && !r->holders;
}

static struct reference checked_take(struct request request)
{
    bool fitted[STEPS], any_exact = false;

    /* A wider entry may be refused, because entries that serve parts must not overlap. */
    for (int i = 0; i < listed; i++) {
        fitted[i] = serves(i, &request);
        any_exact |= fitted[i] && range_size(list[i].registration->range) == range_size(request.range);
    }

    const struct reference reference = take(request);
    EXPECT(reference.entry && (reference.hit || !any_exact));
    int i = 0;
    while (i < listed && list[i].registration != reference.registration)
        i++;
    EXPECT(reference.hit ? i < listed && fitted[i] : i == listed);
    if (!reference.hit) {
        forget_if(idle_with_key, request);
        list[i = listed++].registration = reference.registration;
    }
    list[i].mr_context = request.mr_context;
    return reference;
}

static void check_books(const struct reference *held, int holding)
{
    long open = listed;

    cache_close_invalid();
    for (int i = 0; i < listed; i++)
        EXPECT(!list[i].registration->closed);
    for (int h = 0; h < holding; h++) {
        bool counted = false;
        for (int i = 0; i < listed; i++)
            counted |= list[i].registration == held[h].registration;
        for (int i = 0; i < h; i++)
            counted |= held[i].registration == held[h].registration;
        open += !counted;
    }
    EXPECT(made - closed == open);
}

/* The range is too long for the filter, so the answer comes from the tree or from the thread's last one. */
static bool checked_is_quiet(struct range range)
{
    const bool quiet = cache_is_quiet(range);

    for (int i = 0; i < listed && quiet; i++)
        EXPECT(!range_overlaps(list[i].registration->range, range));
    return quiet;
}

static void expect_parts_come_from_one_entry(const struct reference *held, const bool *is_part, int newest)
{
    const struct registration *added = held[newest].registration;

    for (int i = 0; i < newest && is_part[newest]; i++)
        if (is_part[i] && held[i].registration != added &&
            held[i].registration->partition == added->partition)
            EXPECT(!range_overlaps(held[i].registration->range, added->range));
}

START_TEST(the_table_agrees_with_a_plain_list)
{
    start_table((struct cache_config){.no_membarrier = _i % 2});
    struct partition *partitions[] = {
        open_partition((struct partition){.lazy = true}),
        open_partition((struct partition){.lazy = true, .exclusive_rights = ANY_REQUEST}),
        open_partition((struct partition){.lazy = true, .keyed = true})};
    struct reference held[MOST_HELD];
    bool is_part[MOST_HELD];
    const struct request wide = {.range = at(20000, 40000)};
    uint64_t seed = _i;
    int holding = 0, hits = 0, parts = 0;

    for (int step = 0; step < STEPS; step++) {
        const unsigned choice = random_next(&seed) % 100;
        if (choice < 2) {
            const struct request gone = {.range = random_range(&seed, 3)};
            cache_invalidate(gone.range, CAUSE_UNMAPPED);
            forget_if(overlaps, gone);
            check_books(held, holding);
        } else if (choice == 2 && step < STEPS / 10) {
            cache_invalidate(wide.range, CAUSE_UNMAPPED);
            forget_if(overlaps, wide);
            check_books(held, holding);
            EXPECT(checked_is_quiet(wide.range));
        } else if (holding == MOST_HELD || (holding && choice < 50)) {
            const unsigned which = random_next(&seed) % holding;
            give(held[which]);
            held[which] = held[--holding];
            is_part[which] = is_part[holding];
        } else {
            const struct request request = random_request(&seed, partitions);

            held[holding] = checked_take(request);
            is_part[holding] = range_size(held[holding].registration->range) > range_size(request.range);
            expect_parts_come_from_one_entry(held, is_part, holding);
            parts += is_part[holding];
            hits += held[holding++].hit;
        }
        checked_is_quiet(wide.range);
    }
    EXPECT_THAT(hits, >, STEPS / 20);
    EXPECT_THAT(parts, >, STEPS / 100);
    while (holding)
        give(held[--holding]);
    cache_flush();
    EXPECT_THAT(made, ==, closed);
    EXPECT(!cache_may_overlap(EVERYTHING) && cache_surely_clear(at(0, PAGE)));
}

/* The second window shares the first one's words in the fine filter. */
static struct range small_range(uint64_t *seed, unsigned longest)
{
    const uintptr_t window = random_next(seed) % 8 ? 0 : FINE_FILTER_SIZE * FINE_SPAN;

    return at(window + random_next(seed) % (3 * PAGE), 1 + random_next(seed) % longest);
}

START_TEST(a_free_is_ignored_only_between_small_entries)
{
    enum { SLOTS = 40 };
    start_table((struct cache_config){0});
    struct partition *partition = open_partition((struct partition){.lazy = true});
    struct range taken[SLOTS] = {{0}};
    uint64_t seed = _i;
    int found_by_fine_filter = 0;

    for (int step = 0; step < 300; step++) {
        const struct range gone = taken[step % SLOTS], added = small_range(&seed, step % 30 ? 100 : 2 * PAGE);

        cache_invalidate(gone, CAUSE_UNMAPPED);
        cache_close_invalid();
        for (int i = 0; i < SLOTS; i++)
            if (range_overlaps(taken[i], gone))
                taken[i] = (struct range){0, 0};
        use(exactly(partition, added.start - BASE, range_size(added), 0));
        taken[step % SLOTS] = added;
        for (int turn = 0; turn < 1000; turn++) {
            const struct range block = small_range(&seed, turn % 10 ? 60 : 1500);
            bool clear = true;

            for (int i = 0; i < SLOTS; i++)
                clear &= !range_overlaps(taken[i], block);
            found_by_fine_filter += fine_filter_is_clear(block) && !cache_surely_clear(block);
            if (cache_ignores_free(block) != clear)
                ck_abort_msg("step %d: the block is %s", step, clear ? "clear" : "under an entry");
        }
    }
    EXPECT_THAT(found_by_fine_filter, >, 10000);
}

static unsigned checked_height(uint32_t node)
{
    if (!node)
        return 0;

    const struct entry *entry = entry_at(node);
    const unsigned left = checked_height(entry->node.child[0]), right = checked_height(entry->node.child[1]);
    EXPECT(left <= right + 1 && right <= left + 1);
    EXPECT(entry->node.reach == max_u64(entry->end, max_u64(entry_at(entry->node.child[0])->node.reach,
                                                            entry_at(entry->node.child[1])->node.reach)));
    return 1 + max_u64(left, right);
}

static void expect_the_widest_gap(struct range range, const bool *inside, uint32_t nodes)
{
    const struct range found = tree_gap_around(range);
    struct range gap = EVERYTHING;

    for (uint32_t i = 1; i <= nodes; i++) {
        if (inside[i] && range_overlaps(entry_range(entry_at(i)), range)) {
            EXPECT(!range_covers(found, range));
            return;
        }
        if (inside[i])
            gap = range_without(gap, entry_range(entry_at(i)), range.start);
    }
    EXPECT(found.start == gap.start && found.end == gap.end);
}

START_TEST(the_tree_stays_balanced_and_finds_every_overlap)
{
    enum { NODES = 500 };
    bool inside[NODES + 1] = {false};
    uint64_t seed = _i;

    start_table((struct cache_config){0});
    table_mutex_acquire();
    for (int step = 0; step < STEPS / 2; step++) {
        const uint32_t node = 1 + (step < NODES ? (uint32_t)step : random_next(&seed) % NODES);
        if (inside[node]) {
            tree_erase(entry_at(node));
        } else {
            entry_at(node)->start =
                step < NODES ? node * 20ULL : random_next(&seed) % 10000; /* in order at first */
            entry_at(node)->end = entry_at(node)->start + 1 + random_next(&seed) % (node % 50 ? 40 : 4000);
            tree_insert(entry_at(node));
        }
        inside[node] = !inside[node];

        const uintptr_t start = random_next(&seed) % 10000;
        const struct range range = {start, start + 1 + random_next(&seed) % 100};
        struct walk walk;
        int difference = 0;
        FOR_OVERLAPPING (entry, &walk, range)
            difference += inside[index_of(entry)] && range_overlaps(entry_range(entry), range) ? 1 : NODES;
        for (uint32_t i = 1; i <= NODES; i++) {
            difference -= inside[i] && range_overlaps(entry_range(entry_at(i)), range);
            if (inside[i] && !entry_at(i)->node.parent)
                checked_height(i);
        }
        EXPECT(difference == 0 && tree_walk_valid(&walk));
        expect_the_widest_gap(range, inside, NODES);
    }
}

void add_property_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_table_agrees_with_a_plain_list, 1, 9);
    tcase_add_loop_test(tests, a_free_is_ignored_only_between_small_entries, 1, 4);
    tcase_add_loop_test(tests, the_tree_stays_balanced_and_finds_every_overlap, 1, 4);
}
