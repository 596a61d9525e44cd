/*
 * Makes a seeded sequence of calls, bad ones among them, and prints all that a program can see of the
 * results. The transcript holds no address and no provider's key, so it must be the same with fimrc and
 * without.
 *
 * usage: differential run PROVIDER HINTS SEED STEPS [LEFT_OUT]
 * HINTS is a list for hints_with(). LEFT_OUT names kinds of request not to make: "lengths" (zero, or wrapping
 * around), "unwritable" (memory), "sources" (read-only memory that is only to be read) and "local" (with no
 * remote right).
 */
#include "tests/programs/support/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE (64 * KIB)

enum { MAPPING, OTHER_MAPPING, BLOCK, OTHER_BLOCK, SHARED, READ_ONLY, NO_ACCESS, UNMAPPED, BUFFERS };
enum { KEYS = 12, MAX_HELD = 6, REMEMBERED = 6, REOPEN_EVERY = 400 };

struct request {
    int buffer;
    size_t start, length, count;
    uint64_t access, offset, key, flags;
};

static struct link link_in_use;
static char *buffers[BUFFERS];
static struct request remembered[REMEMBERED];
static struct {
    struct fid_mr *region;
    int buffer;
} held[MAX_HELD];
static int held_count;
static uint64_t seed;

static uint64_t below(uint64_t limit)
{
    return random_below(&seed, limit);
}

static void spoil(struct request *request)
{
    static const uint64_t flags[] = {FI_RMA_EVENT, FI_RMA_PMEM, 1ULL << 3};

    switch (below(7)) {
    case 0:
        request->length = 0;
        request->buffer = MAPPING; /* verbs answers by the page offset, and a block's varies between runs */
        break;
    case 1:
        request->length = SIZE_MAX - below(2) * 4 * KIB;
        break;
    case 2:
        request->count = 2;
        break;
    case 3:
        request->offset = 64;
        break;
    case 4:
        request->flags = flags[below(3)];
        break;
    case 5:
        request->access = below(2) ? 0 : request->access | FI_TAGGED;
        break;
    default:
        request->buffer = SHARED + (int)below(BUFFERS - SHARED);
    }
}

static struct request new_request(void)
{
    static const uint64_t rights[] = {FI_SEND,        FI_RECV,         LOCAL_RIGHTS,
                                      FI_REMOTE_READ, FI_REMOTE_WRITE, LOCAL_RIGHTS | REMOTE_RIGHTS};
    struct request request = {.buffer = (int)below(SHARED), .count = 1};

    request.start = below(4) * 6000;
    request.length = 6000 << below(3);
    request.access = rights[below(6)];
    request.key = below(KEYS);
    return request;
}

static bool leaves_out(const char *kind)
{
    return strstr(argument(4, ""), kind);
}

static bool has_a_fault_to_leave_out(const struct request *request)
{
    if (request->length == 0 || request->length > SIZE)
        return leaves_out("lengths");
    if (request->buffer == READ_ONLY && !(request->access & (FI_READ | FI_RECV | FI_REMOTE_WRITE)) &&
        leaves_out("sources"))
        return true;
    if (request->buffer == READ_ONLY || request->buffer == NO_ACCESS)
        return leaves_out("unwritable");
    return false;
}

/* Mostly a recent request again, so that a cache has something to hit, now and then with a fault in it. */
static struct request choose_request(void)
{
    struct request *recent = &remembered[below(REMEMBERED)];

    if (!recent->count || !below(6))
        *recent = new_request();
    struct request request = *recent;
    if (!below(8))
        request.key = below(KEYS);
    if (!below(6))
        spoil(&request);
    if (has_a_fault_to_leave_out(&request))
        request = *recent;
    if (leaves_out("local"))
        request.access |= FI_REMOTE_READ;
    return request;
}

static int submit(const struct request *request, void *context, struct fid_mr **region)
{
    struct iovec ranges[2] = {{buffers[request->buffer] + request->start, request->length},
                              {buffers[MAPPING], KIB}};
    union {
        char newest[256];
        struct fi_mr_attr attr;
    } padded = {{0}};

    switch (below(3)) {
    case 0:
        return fi_mr_reg(link_in_use.domain, ranges->iov_base, ranges->iov_len, request->access,
                         request->offset, request->key, request->flags, region, context);
    case 1:
        return fi_mr_regv(link_in_use.domain, ranges, request->count, request->access, request->offset,
                          request->key, request->flags, region, context);
    default:
        padded.attr = (struct fi_mr_attr){ranges,          request->count, request->access,
                                          request->offset, request->key,   context};
        return fi_mr_regattr(link_in_use.domain, &padded.attr, request->flags, region);
    }
}

static void register_one(void)
{
    struct request request = choose_request();
    void *context = (void *)(below(2) * (1 + below(2)));
    struct fid_mr *region;

    errno = EDOM;
    int result = submit(&request, context, &region), error = errno;
    printf("register %d+%zu %zu x%zu access %" PRIx64 " key %" PRIu64 " flags %" PRIx64 " = %d errno %d",
           request.buffer, request.start, request.length, request.count, request.access, request.key,
           request.flags, result, error);
    if (!result) {
        held[held_count].region = region;
        held[held_count++].buffer = request.buffer;
    }
}

static void close_one(void)
{
    int chosen = (int)below(held_count);

    errno = EDOM;
    int result = fi_close(&held[chosen].region->fid), error = errno;
    printf("close %d = %d errno %d", chosen, result, error);
    held[chosen] = held[--held_count];
}

/* Gives the buffer new pages, unless a region over it is open. */
static void renew(int buffer)
{
    for (int i = 0; i < held_count; i++)
        if (held[i].buffer == buffer || buffer == MAPPING)
            return;
    printf("renew %d", buffer);
    if (buffer >= BLOCK) {
        free(buffers[buffer]);
        buffers[buffer] = malloc(SIZE);
    } else {
        munmap(buffers[buffer], SIZE);
        buffers[buffer] = map_filled(SIZE, 0);
    }
}

static void show_held(void)
{
    /* EFA chooses keys whatever mr_mode says. */
    const bool own_keys = !(link_in_use.info->domain_attr->mr_mode & (FI_MR_PROV_KEY | MR_BASIC)) &&
                          strcmp(link_in_use.info->fabric_attr->prov_name, "efa") != 0;

    for (int i = 0; i < held_count; i++) {
        struct fid_mr *region = held[i].region;

        printf(" [class %zu context %p%s", region->fid.fclass, region->fid.context,
               fi_mr_desc(region) ? "" : " no descriptor");
        if (own_keys)
            printf(" key %" PRIu64, fi_mr_key(region));
        putchar(']');
    }
    putchar('\n');
}

static void close_all(void)
{
    while (held_count)
        close_one();
    printf(" close domain = %d", fi_close(&link_in_use.domain->fid));
}

static void step(uint64_t index)
{
    if (index % REOPEN_EVERY == REOPEN_EVERY - 1) {
        close_all();
        EXPECT_OK(fi_domain(link_in_use.fabric, link_in_use.info, &link_in_use.domain, NULL));
    } else if (!below(20)) {
        renew((int)below(SHARED));
    } else if ((int)below(MAX_HELD) < held_count) {
        close_one();
    } else {
        register_one();
    }
    show_held();
}

/* libfabric's own cache answers this from the region that it still has. */
CASE(asks_for_no_bytes_of_a_closed_region)
{
    struct fid_domain *domain = open_link("verbs").domain;
    char *buffer = map_filled(SIZE, 0);
    struct fid_mr *region;

    register_and_close(domain, buffer, SIZE, FI_SEND);
    for (size_t offset = 0; offset < 16 * KIB; offset += 2 * KIB) {
        errno = EDOM;
        const int result = fi_mr_reg(domain, buffer + offset, 0, FI_SEND, 0, 0, 0, &region, NULL),
                  error = errno;

        printf("%zu = %d errno %d\n", offset, result, error);
        if (result == 0)
            must_close(region);
    }
}

CASE(run)
{
    link_in_use = open_link_with(hints_with(argument(0, "tcp"), argument(1, "plain")));
    seed = number_argument(2, 1);
    for (int i = 0; i < UNMAPPED; i++)
        buffers[i] = i == BLOCK || i == OTHER_BLOCK
                         ? malloc(SIZE)
                         : mmap(NULL, SIZE,
                                i == NO_ACCESS   ? PROT_NONE
                                : i == READ_ONLY ? PROT_READ
                                                 : PROT_READ | PROT_WRITE,
                                MAP_ANONYMOUS | (i == SHARED ? MAP_SHARED : MAP_PRIVATE), -1, 0);
    buffers[UNMAPPED] = (char *)4096;
    for (uint64_t i = 0; i < number_argument(3, 1000); i++)
        step(i);
    close_all();
    printf(" close fabric = %d\n", fi_close(&link_in_use.fabric->fid));
}
