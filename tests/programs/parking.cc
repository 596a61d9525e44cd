// Allocate, register, close and free, through each of the allocator's entry points.
extern "C" {
#include "tests/programs/support/support.h"
}

#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <malloc.h>
#include <new>
#include <unistd.h>

namespace
{

constexpr int TURNS = 30, LEARNING_TURNS = 3;
constexpr uint64_t SURELY_PARKED_MS = 100; // a block waits 250 ms for its next turn
constexpr std::align_val_t WIDE{256};

struct entry_point {
    const char *name;
    size_t alignment;
    void *(*allocate)(size_t size);
    void (*release)(void *block, size_t size);
};

void plain_free(void *block, size_t)
{
    free(block);
}

void *through_posix_memalign(size_t size)
{
    void *block;

    return posix_memalign(&block, 65536, size) ? nullptr : block;
}

const entry_point entry_points[] = {
    {"malloc", 16, malloc, plain_free},
    {"calloc", 16, [](size_t size) { return calloc(size / 8, 8); }, plain_free},
    {"realloc", 16, [](size_t size) { return realloc(nullptr, size); },
     [](void *block, size_t) { free(realloc(block, 0)); }},
    {"reallocarray", 16, [](size_t size) { return reallocarray(nullptr, size / 8, 8); }, plain_free},
    {"posix_memalign", 65536, through_posix_memalign, plain_free},
    {"aligned_alloc", 512, [](size_t size) { return aligned_alloc(512, size); }, plain_free},
    {"memalign", 8192, [](size_t size) { return memalign(8192, size); }, plain_free},
    {"valloc", 4096, valloc, plain_free},
    {"pvalloc", 4096, pvalloc, plain_free},
    {"new", 16, [](size_t size) { return operator new(size); },
     [](void *block, size_t size) { operator delete(block, size); }},
    {"new_array", 16, [](size_t size) { return operator new[](size); },
     [](void *block, size_t) { operator delete[](block); }},
    {"new_nothrow", 16, [](size_t size) { return operator new(size, std::nothrow); },
     [](void *block, size_t) { operator delete(block, std::nothrow); }},
    {"new_aligned", 256, [](size_t size) { return operator new(size, WIDE); },
     [](void *block, size_t) { operator delete(block, WIDE); }},
};

fid_domain *domain;

const entry_point &find(const char *name)
{
    for (const entry_point &entry : entry_points)
        if (!strcmp(entry.name, name))
            return entry;
    FAIL("no entry point %s", name);
}

// One turn. Returns whether it hit.
bool turn(const entry_point &entry, size_t size, uint64_t access, int byte)
{
    uint64_t before = pin->counters->registrations;
    size_t used = size < MIB ? size : MIB;
    void *block = entry.allocate(size);

    EXPECT(block && (uintptr_t)block % entry.alignment == 0 && malloc_usable_size(block) >= size);
    EXPECT(strcmp(entry.name, "calloc") != 0 || all_bytes_are(block, used, 0));
    EXPECT(transfer_carries(domain, block, used, access, byte));
    entry.release(block, size);
    return pin->counters->registrations == before;
}

// Counts the turns after the first three that missed. A stall on a busy machine starts the three again.
int late_misses(const entry_point &entry, size_t size, uint64_t access)
{
    int misses = 0;
    uint64_t previous = now_ms();

    for (int judged = 0, learning = LEARNING_TURNS; judged < TURNS; learning--) {
        uint64_t began = now_ms();
        bool hit = turn(entry, size, access, 1 + judged);

        if (now_ms() - previous > SURELY_PARKED_MS) {
            learning = LEARNING_TURNS + 1;
        } else if (learning <= 0) {
            misses += !hit;
            judged++;
        }
        previous = began;
    }
    return misses;
}

uint64_t start(int rights_index)
{
    domain = open_link("pin").domain;
    return !strcmp(argument(rights_index, "local"), "local") ? LOCAL_RIGHTS : REMOTE_RIGHTS;
}

} // namespace

// usage: loops ENTRY_POINT SIZE [RIGHTS]
CASE(loops)
{
    EXPECT_THAT(late_misses(find(argument(0, "")), number_argument(1, MIB), start(2)), ==, 0);
    if (!getenv("FIMRC_FREE"))
        EXPECT_SOON(pin->counters->live_regions == 0);
}

CASE(never_parks)
{
    EXPECT_THAT(late_misses(find("malloc"), MIB, start(0)), ==, TURNS);
}

CASE(is_kept_from_the_first_turn)
{
    uint64_t access = start(0);

    turn(find("malloc"), MIB, access, 1);
    sleep_ms(400);
    EXPECT(turn(find("malloc"), MIB, access, 2));
}

// A block that was handed out by one entry point must suit the next one too.
CASE(mixes_entry_points_and_sizes)
{
    uint64_t access = start(0), seed = 1;
    int hits = 0;

    for (int i = 0; i < 400; i++) {
        const entry_point &entry =
            entry_points[next_random(&seed) % (sizeof entry_points / sizeof *entry_points)];
        hits += turn(entry, 128 * KIB + random_below(&seed, 256) * 512, access, 1 + i % 255);
    }
    EXPECT_THAT(hits, >, 100);
}

CASE(varies_its_sizes)
{
    uint64_t access = start(0);
    void *last = nullptr;

    for (size_t size : {300 * KIB, 340 * KIB, 380 * KIB, 290 * KIB, 330 * KIB}) {
        void *block = malloc(size);

        EXPECT(size > 330 * KIB || !last || block == last);
        register_and_close(domain, block, size, access);
        free(block);
        last = block;
    }
    EXPECT_THAT(pin->counters->registrations, ==, 3);
}

CASE(goes_to_another_use)
{
    EXPECT_THAT(late_misses(find("malloc"), MIB, start(0)), ==, 0);
    void *block = malloc(MIB);

    EXPECT_SOON(pin->counters->live_regions == 0);
    free(block);
}

CASE(yields_to_malloc_trim)
{
    uint64_t access = start(0);
    void *block = malloc(40 * MIB);

    register_and_close(domain, memset(block, 1, 40 * MIB), MIB, access);
    long before = process_status("VmRSS");
    free(block);
    EXPECT_THAT(before - process_status("VmRSS"), <, 8 * KIB);
    malloc_trim(0);
    EXPECT_SOON(before - process_status("VmRSS") > 32 * (long)KIB && pin->counters->live_regions == 0);
}
