/* Plain libibverbs programs. count_verbs.so counts their real registrations, and the kernel their pins. */
#include "tests/programs/support/ibverbs.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (16 * KIB)
enum { LOCAL = IBV_ACCESS_LOCAL_WRITE, WRITABLE = LOCAL | IBV_ACCESS_REMOTE_WRITE };

static struct ibv_pd *pd;
static char *buffer;

static long real(void)
{
    long (*count)(void) = dlsym(RTLD_DEFAULT, "verbs_registrations");

    EXPECT(count);
    return count();
}

static long pinned(void)
{
    return process_status("VmPin") * KIB;
}

static void start(void)
{
    pd = open_protection_domain();
    buffer = map_filled(4 * SIZE, 0);
}

static struct ibv_mr *checked(struct ibv_mr *mr, const struct ibv_pd *domain, const void *start,
                              size_t length)
{
    EXPECT(mr && mr->addr == start && mr->length == length && mr->pd == domain);
    return mr;
}

static struct ibv_mr *hold(void *start, size_t length, int access)
{
    return checked((ibv_reg_mr)(pd, start, length, access), pd, start, length);
}

static void use(void *start, size_t length, int access)
{
    EXPECT_OK(ibv_dereg_mr(hold(start, length, access)));
}

static bool peer_writes(uint64_t address, uint32_t key, int byte)
{
    struct loopback loopback = open_loopback(pd);

    return rdma_write(&loopback, hold(map_filled(KIB, byte), KIB, 0), address, key);
}

/* usage: repeat FORM. Prints the number of real registrations. */
CASE(repeat)
{
    const char *form = argument(0, "plain");
    char *block = malloc(MIB);

    start();
    for (int i = 0; i < 100; i++) {
        errno = EDOM;
        struct ibv_mr *mr =
            !strcmp(form, "iova") ? (ibv_reg_mr_iova)(pd, block, MIB, (uintptr_t)block, WRITABLE)
            : !strcmp(form, "iova2")
                ? ibv_reg_mr_iova2(pd, block, MIB, (uintptr_t)block, WRITABLE | IBV_ACCESS_RELAXED_ORDERING)
                : (ibv_reg_mr)(pd, block, MIB, WRITABLE);
        EXPECT_OK(ibv_dereg_mr(checked(mr, pd, block, MIB)));
        EXPECT_THAT(errno, ==, EDOM);
    }
    free(block);
    EXPECT_SOON(pinned() == 0);
    printf("%ld\n", real());
}

CASE(a_region_serves_only_its_own_range_and_access)
{
    start();
    for (int round = 0; round < 2; round++) {
        use(buffer, 2 * SIZE, WRITABLE | IBV_ACCESS_REMOTE_ATOMIC);
        use(buffer, 2 * SIZE, WRITABLE);
        use(buffer, 2 * SIZE, LOCAL);
        use(buffer, 2 * SIZE, 0);
        use(buffer, SIZE, LOCAL);
        use(buffer + 1, SIZE, LOCAL);
        EXPECT_THAT(real(), ==, 6);
    }
    EXPECT(peer_writes((uintptr_t)buffer, hold(buffer, 2 * SIZE, WRITABLE)->rkey, 'A'));
    EXPECT(!peer_writes((uintptr_t)buffer, hold(buffer, 2 * SIZE, LOCAL)->rkey, 'B'));
    EXPECT(all_bytes_are(buffer, KIB, 'A'));
}

CASE(a_region_serves_only_its_own_iova)
{
    start();
    for (int round = 0; round < 4; round++) {
        uint64_t iova = (round % 2 + 1) * MIB;
        long before = real();
        struct ibv_mr *mr = checked(ibv_reg_mr_iova(pd, buffer, SIZE, iova, WRITABLE), pd, buffer, SIZE);

        EXPECT_THAT(real() - before, ==, round < 2);
        EXPECT(peer_writes(iova, mr->rkey, 'A' + round) && all_bytes_are(buffer, KIB, 'A' + round));
        EXPECT_OK(ibv_dereg_mr(mr));
    }
}

CASE(a_region_serves_only_its_own_domain_and_one_holder)
{
    start();
    struct ibv_pd *other = ibv_alloc_pd(pd->context);
    for (int round = 0; round < 2; round++) {
        struct ibv_mr *first = hold(buffer, SIZE, LOCAL), *second = hold(buffer, SIZE, LOCAL);

        EXPECT(first != second && !ibv_dereg_mr(first) && !ibv_dereg_mr(second));
        EXPECT_OK(ibv_dereg_mr(checked(ibv_reg_mr(other, buffer, SIZE, LOCAL), other, buffer, SIZE)));
        EXPECT_THAT(real(), ==, 3);
    }
}

CASE(a_region_with_a_window_is_never_reused)
{
    start();
    struct loopback loopback = open_loopback(pd);
    struct ibv_mr *source = hold(map_filled(KIB, 'A'), KIB, 0);
    for (int round = 1; round <= 2; round++) {
        struct ibv_mr *mr = hold(buffer, SIZE, LOCAL | IBV_ACCESS_MW_BIND);
        struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_2);

        if (!window)
            skip_program("this soft-RoCE has no memory windows");
        struct ibv_send_wr bind = {.opcode = IBV_WR_BIND_MW,
                                   .bind_mw = {window,
                                               ibv_inc_rkey(window->rkey),
                                               {mr, (uintptr_t)buffer, KIB, IBV_ACCESS_REMOTE_WRITE}}};
        EXPECT(post_and_await(&loopback, bind));
        EXPECT(!ibv_dealloc_mw(window) && !ibv_dereg_mr(mr));
        EXPECT_THAT(pinned(), ==, getpagesize());
        EXPECT_THAT(real(), ==, 1 + round);
    }
    EXPECT_OK(ibv_dereg_mr(source));
}

/* Older soft-RoCE refuses the change. The region is then in doubt all the same, and must be deregistered. */
CASE(a_region_that_was_re_registered_is_never_reused)
{
    start();
    use(buffer, SIZE, LOCAL);
    struct ibv_mr *mr = hold(buffer, SIZE, LOCAL);
    ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, WRITABLE);
    EXPECT_THAT(pinned(), ==, SIZE);
    EXPECT_OK(ibv_dereg_mr(mr));
    EXPECT_THAT(pinned(), ==, 0);
    use(buffer, SIZE, LOCAL);
    EXPECT_THAT(real(), ==, 2);
}

CASE(idle_regions_close_before_their_domain)
{
    start();
    struct ibv_context *context = pd->context;
    use(buffer, SIZE, LOCAL);
    for (int round = 0; round < 300; round++) { /* more than there are slots */
        pd = ibv_alloc_pd(context);
        use(buffer, SIZE, LOCAL);
        use(buffer, SIZE, LOCAL);
        EXPECT_OK(ibv_dealloc_pd(pd));
    }
    EXPECT_THAT(real(), ==, 301);
    EXPECT_THAT(pinned(), ==, SIZE);
}

CASE(a_domain_with_a_held_region_stays_busy_and_usable)
{
    start();
    struct ibv_mr *mr = hold(buffer, SIZE, LOCAL);
    EXPECT_THAT(ibv_dealloc_pd(pd), ==, EBUSY);
    EXPECT_OK(ibv_dereg_mr(mr));
    use(buffer, SIZE, LOCAL);
    use(buffer, SIZE, LOCAL);
    EXPECT_THAT(real(), ==, 2);
    EXPECT_OK(ibv_dealloc_pd(pd));
    EXPECT_THAT(pinned(), ==, 0);
}

/* A duplicate of its descriptor keeps the kernel from cleaning up in fimrc's place. */
CASE(idle_regions_close_before_their_device)
{
    start();
    use(buffer, SIZE, LOCAL);
    EXPECT_THAT(pinned(), ==, SIZE);
    EXPECT(dup(pd->context->cmd_fd) >= 0);
    EXPECT_OK(ibv_close_device(pd->context));
    EXPECT_THAT(process_status("Threads"), ==, 1);
    EXPECT_THAT(pinned(), ==, 0);
}

/* Soft-RoCE cannot import, so the call does nothing else here. */
CASE(idle_regions_close_before_their_domain_is_unimported)
{
    start();
    use(buffer, SIZE, LOCAL);
    EXPECT_THAT(pinned(), ==, SIZE);
    ibv_unimport_pd(pd);
    EXPECT_THAT(pinned(), ==, 0);
}

CASE(a_forked_child_leaves_the_parents_regions_alone)
{
    int status;

    start();
    const uint32_t key = hold(buffer, SIZE, WRITABLE)->rkey; /* An idle one would be closed at the fork. */
    pid_t child = fork();
    if (!child) {
        munmap(buffer, SIZE);
        ibv_dealloc_pd(pd);
        _exit(0);
    }
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    EXPECT_THAT(real(), ==, 1);
    EXPECT(peer_writes((uintptr_t)buffer, key, 'A') && all_bytes_are(buffer, KIB, 'A'));
}

static void *churn(void *unused)
{
    for (int i = 0; i < 200; i++)
        use(buffer + i % 4 * SIZE, SIZE, LOCAL);
    return NULL;
}

CASE(threads_share_a_domain)
{
    pthread_t threads[4];

    start();
    for (int i = 0; i < 4; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, churn, NULL));
    for (int i = 0; i < 4; i++)
        EXPECT_OK(pthread_join(threads[i], NULL));
    EXPECT_THAT(real(), <=, 32);
    EXPECT_OK(ibv_dealloc_pd(pd));
    EXPECT_THAT(pinned(), ==, 0);
}

/* Prints whether a peer's write lands after the region has been deregistered. */
CASE(late_write)
{
    start();
    struct ibv_mr *mr = hold(buffer, SIZE, WRITABLE);
    uint32_t key = mr->rkey;
    EXPECT_OK(ibv_dereg_mr(mr));
    puts(peer_writes((uintptr_t)buffer, key, 'A') ? "lands" : "is refused");
}

static void show(struct ibv_mr *mr)
{
    printf("%d", mr ? 0 : errno);
    printf(" %d\n", mr ? ibv_dereg_mr(mr) : 0);
}

/* Prints the outcomes of six calls, twice, of which none may be cached. */
CASE(odd_requests)
{
    start();
    EXPECT_OK(mprotect(buffer + SIZE, SIZE, PROT_READ));
    EXPECT_OK(mprotect(buffer + 2 * SIZE, SIZE, PROT_NONE));
    for (int round = 0; round < 2; round++) {
        show(ibv_reg_mr(pd, buffer, SIZE, LOCAL | IBV_ACCESS_ON_DEMAND));
        show(ibv_reg_mr(pd, buffer, 0, LOCAL));
        show(ibv_reg_mr(pd, buffer, SIZE_MAX, LOCAL));
        show(ibv_reg_mr(pd, buffer, SIZE, IBV_ACCESS_REMOTE_WRITE));
        show(ibv_reg_mr(pd, buffer + SIZE, SIZE, LOCAL));
        show(ibv_reg_mr(pd, buffer + 2 * SIZE, SIZE, 0));
        show(ibv_reg_dmabuf_mr(pd, 0, SIZE, 0, -1, LOCAL)); /* which fimrc does not even count */
    }
    EXPECT_THAT(pinned(), ==, 0);
}

/* Prints the real registrations for ten requests to libfabric and then ten to libibverbs. */
CASE(beside_libfabric)
{
    struct link link = open_link("verbs");

    start();
    for (int i = 0; i < 10; i++)
        register_and_close(link.domain, buffer, SIZE, FI_SEND | FI_RECV);
    long through_libfabric = real();
    for (int i = 0; i < 10; i++)
        use(buffer, SIZE, LOCAL);
    printf("%ld %ld\n", through_libfabric, real() - through_libfabric);
    close_link(&link);
}
