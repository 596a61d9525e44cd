/*
 * Carries out the steps on its command line, over one private mapping. usage: steps PROVIDER STEP...
 *
 *   use:START+LENGTH:RIGHTS[:DETAIL]...   register, check what came back, and close
 *   hold:...                              the same, but leave it open
 *   close  bind  enable  refresh          act on the region held last
 *   domain[:DETAILS]                      go on with another domain; `leave` closes the current one
 *   sleep=MS   regions=N   bytes=N        pause; cap the pin provider (`error=N` chooses its refusal)
 *   real=N   live=N   live-soon=N         expect that many real registrations so far, or still open
 *   flags=N   pinned-kib-soon=N           expect the provider's last call to have had these; expect VmPin
 *   discard=LENGTH                        replace the first pages of the mapping
 *
 * RIGHTS are letters: s(end) r(eceive) i(n, FI_READ) o(ut, FI_WRITE), and R and W for the remote ones.
 * The second line of the output is the number of registrations that the program asked for.
 */
#include "tests/programs/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA (4 * MIB)

enum { MAX_OPEN = 64, ATTR_SIZE_1_17 = 80, ATTR_SIZE_2_0 = 112 };

struct request {
    union {
        struct fi_mr_attr attr;
        uint64_t words[ATTR_SIZE_2_0 / 8]; /* 10 on are hmem_data, page_size and base_mr */
    };
    struct iovec ranges[2];
    uint64_t flags;
    char call; /* 'r' for fi_mr_reg, 'v' for fi_mr_regv, 'a' for fi_mr_regattr */
    int refusal;
};

static struct link links[MAX_OPEN], *current = links;
static struct fid_mr *held[MAX_OPEN];
static void *held_contexts[MAX_OPEN];
static int held_count, requests;
static char *arena, *stack;

static uint64_t number(const char *text)
{
    char *unit;
    uint64_t value = strtoull(text, &unit, 0);

    return value << (*unit == 'K' ? 10 : *unit == 'M' ? 20 : 0);
}

/* Whether the word is NAME or NAME=VALUE. */
static bool is(const char *word, const char *name)
{
    return strcspn(word, "=") == strlen(name) && !strncmp(word, name, strlen(name));
}

static uint64_t value_of(const char *word)
{
    return strchr(word, '=') ? number(strchr(word, '=') + 1) : 0;
}

static uint64_t rights_of(const char *letters)
{
    static const uint64_t bits[] = {FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE};
    uint64_t rights = 0;

    for (int i = 0; i < 6; i++)
        rights |= strchr(letters, "srioRW"[i]) ? bits[i] : 0;
    return rights;
}

/* Other kinds of memory, the same for each mention of one. */
static char *memory_of(const char *kind)
{
    static char *shared, *file, *read_only;

    if (!shared) {
        int descriptor = memfd_create("steps", 0);

        EXPECT_OK(ftruncate(descriptor, MIB));
        shared = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        file = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0);
        read_only = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    return is(kind, "shared") ? shared : is(kind, "file") ? file : is(kind, "read-only") ? read_only : stack;
}

static void apply_detail(struct request *request, char *detail)
{
    uint64_t value = value_of(detail);

    if (is(detail, "regv") || is(detail, "regattr")) {
        request->call = detail[3];
    } else if (is(detail, "key")) {
        request->attr.requested_key = value;
    } else if (is(detail, "context")) {
        request->attr.context = (void *)value;
    } else if (is(detail, "offset")) {
        request->attr.offset = value;
    } else if (is(detail, "flag")) {
        request->flags = 1ULL << value;
    } else if (is(detail, "ranges")) {
        request->attr.iov_count = value;
    } else if (is(detail, "auth")) {
        request->attr.auth_key = (uint8_t *)strchr(detail, '=') + 1;
        request->attr.auth_key_size = strlen((char *)request->attr.auth_key);
    } else if (is(detail, "iface")) {
        request->attr.iface = value;
    } else if (is(detail, "word")) {
        request->words[value] = 4096;
    } else if (is(detail, "refused")) {
        request->refusal = -(int)value;
    } else if (is(detail, "shared") || is(detail, "file") || is(detail, "read-only") || is(detail, "stack")) {
        request->ranges[0].iov_base = memory_of(detail);
    } else {
        FAIL("unknown detail %s", detail);
    }
}

/* The attributes end at an inaccessible page, so that reading more than this API version has is a crash. */
static int submit_attributes(const struct request *request, struct fid_mr **region)
{
    static char *edge;
    size_t size = FI_MAJOR(current->fabric->api_version) < 2 && pin ? ATTR_SIZE_1_17 : ATTR_SIZE_2_0;

    if (!edge) {
        edge = map_filled(128 * KIB, 0) + 64 * KIB;
        EXPECT_OK(mprotect(edge, 64 * KIB, PROT_NONE));
    }
    return fi_mr_regattr(current->domain, memcpy(edge - size, request, size), request->flags, region);
}

static int submit(const struct request *request, struct fid_mr **region)
{
    const struct fi_mr_attr *attr = &request->attr;

    if (request->call == 'a')
        return submit_attributes(request, region);
    if (request->call == 'v')
        return fi_mr_regv(current->domain, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
                          attr->requested_key, request->flags, region, attr->context);
    return fi_mr_reg(current->domain, attr->mr_iov->iov_base, attr->mr_iov->iov_len, attr->access,
                     attr->offset, attr->requested_key, request->flags, region, attr->context);
}

static void check_region(const struct request *request, struct fid_mr *region)
{
    int mode = current->info->domain_attr->mr_mode;

    EXPECT(region->fid.fclass == FI_CLASS_MR && region->fid.context == request->attr.context);
    if (!(mode & (FI_MR_PROV_KEY | MR_BASIC)))
        EXPECT_THAT(fi_mr_key(region), ==, request->attr.requested_key);
    if (pin) {
        EXPECT(pin_matches(region, request->ranges->iov_base, request->ranges->iov_len));
        EXPECT_THAT(request->attr.access & ~real_region(region).access, ==, 0);
    }
}

static void hold(char *fields)
{
    const char *range = strsep(&fields, ":");
    struct request request = {.call = 'r', .attr = {.mr_iov = request.ranges, .iov_count = 1}};
    struct fid_mr *region;

    request.ranges[0] = (struct iovec){arena + number(range), number(strchr(range, '+') + 1)};
    request.ranges[1] = (struct iovec){arena + MIB, KIB};
    request.attr.access = rights_of(strsep(&fields, ":"));
    for (char *detail; (detail = strsep(&fields, ":"));)
        apply_detail(&request, detail);
    requests++;
    EXPECT_THAT(submit(&request, &region), ==, request.refusal);
    if (request.refusal)
        return;
    check_region(&request, region);
    held_contexts[held_count] = request.attr.context;
    held[held_count++] = region;
}

static void close_last(void)
{
    held_count--;
    EXPECT(held[held_count]->fid.context == held_contexts[held_count]);
    must_close(held[held_count]);
}

static void open_domain(const char *detail)
{
    static struct fid queue = {.fclass = FI_CLASS_EQ};
    struct fi_info *info = fi_dupinfo(links->info);

    current++;
    current->info = info;
    info->caps |= strstr(detail, "rma-event") ? FI_RMA_EVENT : 0;
    info->caps |= strstr(detail, "hmem") ? FI_HMEM : 0;
    info->caps |= strstr(detail, "atomic") ? FI_ATOMIC : 0;
    if (strstr(detail, "one-thread"))
        info->domain_attr->threading = FI_THREAD_DOMAIN;
    if (strstr(detail, "av-auth-key"))
        info->domain_attr->auth_key_size = SIZE_MAX;
    if (strstr(detail, "api2") || strstr(detail, "av-auth-key"))
        info->fabric_attr->api_version = FI_VERSION(2, 0);
    EXPECT_OK(fi_fabric(info->fabric_attr, &current->fabric, NULL));
    if (strstr(detail, "domain2"))
        EXPECT_OK(current->fabric->ops->domain2(current->fabric, info, &current->domain, 0, NULL));
    else
        EXPECT_OK(fi_domain(current->fabric, info, &current->domain, NULL));
    if (strstr(detail, "async"))
        EXPECT_OK(fi_domain_bind(current->domain, &queue, FI_REG_MR));
}

static bool act(const char *verb, char *fields)
{
    struct fid_mr *last = held_count ? held[held_count - 1] : NULL;
    int before = held_count;

    if (is(verb, "use") || is(verb, "hold")) {
        hold(fields);
        if (is(verb, "use") && held_count > before)
            close_last();
    } else if (is(verb, "close")) {
        close_last();
    } else if (is(verb, "bind")) {
        EXPECT_OK(fi_mr_bind(last, &(struct fid){.fclass = FI_CLASS_CNTR}, FI_REMOTE_WRITE));
    } else if (is(verb, "enable")) {
        EXPECT_OK(fi_mr_enable(last));
    } else if (is(verb, "refresh")) {
        EXPECT_OK(fi_mr_refresh(last, &(struct iovec){arena, KIB}, 1, 0));
    } else if (is(verb, "domain")) {
        open_domain(fields ? fields : "");
    } else if (is(verb, "leave")) {
        close_link(current--);
    } else {
        return false;
    }
    return true;
}

static void set_or_expect(const char *verb)
{
    uint64_t value = value_of(verb);

    if (is(verb, "sleep"))
        sleep_ms(value);
    else if (is(verb, "regions"))
        pin->settings->max_regions = value;
    else if (is(verb, "bytes"))
        pin->settings->max_bytes = value;
    else if (is(verb, "error"))
        pin->settings->error = -(int)value;
    else if (is(verb, "real"))
        EXPECT_THAT(pin->counters->registrations, ==, value);
    else if (is(verb, "pinned-kib-soon"))
        EXPECT_SOON(process_status("VmPin") == (long)value);
    else if (is(verb, "discard"))
        EXPECT_OK(madvise(arena, value, MADV_DONTNEED));
    else if (is(verb, "flags"))
        EXPECT_THAT(pin->counters->last_flags, ==, value);
    else if (is(verb, "live"))
        EXPECT_THAT(pin->counters->live_regions, ==, value);
    else if (is(verb, "live-soon"))
        EXPECT_SOON(pin->counters->live_regions == value);
    else
        FAIL("unknown step %s", verb);
}

int main(int argc, char **argv)
{
    char on_stack[16 * KIB] = "";
    uint64_t seed = 1;

    EXPECT(argc > 1);
    stack = on_stack;
    *current = open_link(argv[1]);
    arena = map_filled(ARENA, 0);
    for (size_t i = 0; i < ARENA; i += 512)
        arena[i] = (char)next_random(&seed);
    for (int i = 2; i < argc; i++) {
        printf("%s ", argv[i]); /* shows how far a failed run came */
        char *fields = argv[i], *verb = strsep(&fields, ":");
        if (!act(verb, fields))
            set_or_expect(verb);
    }
    while (held_count)
        close_last();
    for (int i = (int)(current - links); i >= 0; i--)
        close_link(&links[i]);
    EXPECT(!pin || !pin->counters->live_regions);
    printf("\n%d\n", requests);
    return 0;
}
