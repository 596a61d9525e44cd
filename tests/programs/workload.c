/*
 * Programs for the reports to be about. Each prints how many real registrations the pin provider made.
 * PROVIDER names another provider, RIGHTS=remote or read asks for remote rights, and BLOCK_USERFAULTFD=1
 * refuses that call as a container does.
 */
#include "tests/programs/support/support.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct link fabric;
static uint64_t rights = LOCAL_RIGHTS;

static void block_userfaultfd(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}));
}

static void begin(void)
{
    const char *provider = getenv("PROVIDER"), *wanted = getenv("RIGHTS");
    if (getenv("BLOCK_USERFAULTFD"))
        block_userfaultfd();
    if (wanted)
        rights = strcmp(wanted, "read") == 0 ? FI_REMOTE_READ : REMOTE_RIGHTS;
    fabric = open_link(provider ? provider : "pin");
}

static void end(void)
{
    if (pin)
        printf("%lu\n", pin->counters->registrations);
    close_link(&fabric);
}

static void use(const void *start, size_t length)
{
    register_and_close(fabric.domain, start, length, rights);
}

/* Buffers lie apart, so that no region serves two of them. */
static char *buffers_apart(size_t count, size_t size)
{
    return map_filled(2 * count * size, 1);
}

static void cycle(size_t count, size_t size, size_t rounds, unsigned pause_ms)
{
    char *buffers = buffers_apart(count, size);
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++)
            use(buffers + 2 * i * size, size);
        if (pause_ms)
            sleep_ms(pause_ms);
    }
}

/* cycle BUFFERS SIZE ROUNDS [the provider's limit on regions] */
CASE(cycle)
{
    begin();
    if (pin)
        pin->settings->max_regions = number_argument(3, 0);
    cycle(number_argument(0, 1), number_argument(1, 64 * KIB), number_argument(2, 10), 0);
    end();
}

CASE(pauses)
{
    begin();
    cycle(32, 16 * KIB, 4, 150);
    end();
}

CASE(once)
{
    begin();
    cycle(8, 16 * KIB, 1, 0);
    end();
}

/* Most requests go to a few of the buffers, and now and then one of them is replaced. */
CASE(skewed)
{
    enum { BUFFERS = 128, SIZE = 65536 };
    uint64_t seed = 1;
    begin();
    char *buffers = buffers_apart(BUFFERS, SIZE);
    for (int i = 0; i < 4000; i++) {
        char *buffer = buffers + 2 * (size_t)SIZE * random_below(&seed, 1 + random_below(&seed, BUFFERS));
        if (random_below(&seed, 8) == 0)
            EXPECT_OK(madvise(buffer, SIZE, MADV_DONTNEED));
        use(buffer, SIZE);
    }
    end();
}

/* churn USES: allocates a block, registers it that often and frees it, again and again. */
CASE(churn)
{
    begin();
    for (int i = 0; i < 200; i++) {
        char *block = malloc(64 * KIB);
        memset(block, i, 64 * KIB);
        for (uint64_t uses = number_argument(0, 1); uses > 0; uses--)
            use(block, 64 * KIB);
        free(block);
    }
    end();
}

CASE(slices)
{
    begin();
    char *buffer = map_filled(MIB, 1);
    use(buffer, MIB);
    for (size_t i = 0; i < 200; i++)
        use(buffer + i % 50 * 4 * KIB, 16 * KIB);
    end();
}

CASE(shared)
{
    begin();
    char *buffer = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(buffer, 1, MIB);
    for (int i = 0; i < 100; i++)
        use(buffer, MIB);
    end();
}

/* keys STEP: each request's key is STEP more than the last. */
CASE(keys)
{
    begin();
    char *buffer = map_filled(MIB, 1);
    for (uint64_t i = 0; i < 60; i++) {
        struct fid_mr *region;
        EXPECT_OK(fi_mr_reg(fabric.domain, buffer, MIB, FI_REMOTE_READ, 0, 1 + i * number_argument(0, 1), 0,
                            &region, NULL));
        must_close(region);
    }
    end();
}

/* The peer's view: prints 1 if a write with a closed region's key still lands. */
CASE(late_write)
{
    begin();
    char *buffer = map_filled(MIB, 1);
    struct fid_mr *region = must_register(fabric.domain, buffer, MIB, REMOTE_RIGHTS);
    uint64_t key = fi_mr_key(region);
    must_close(region);
    printf("%d\n", pin->peer_write(key, (uintptr_t)buffer, "x", 1) == 0);
    close_link(&fabric);
}

__attribute__((noinline)) static void missing_often(char *buffer)
{
    struct fid_mr *region;
    EXPECT_OK(fi_mr_reg(fabric.domain, buffer, 4 * KIB, rights, 0, 0, 0, &region, NULL)); /* the busy site */
    must_close(region);
}

static void *miss_from_two_sites(void *buffers)
{
    for (size_t i = 0; i < number_argument(0, 6); i++)
        missing_often((char *)buffers + i * 8 * KIB);
    for (size_t i = 0; i < number_argument(1, 50); i++)
        use((char *)buffers + MIB, 4 * KIB);
    return NULL;
}

/* Prints how deep the calls went on a painted stack, once lazy binding and start-up are behind them. */
CASE(sites)
{
    pthread_t thread;
    pthread_attr_t attributes;
    size_t size = MIB, untouched = 0;
    char *stack = map_filled(size, 'x');
    begin();
    missing_often(map_filled(4 * KIB, 1));
    use(map_filled(4 * KIB, 1), 4 * KIB);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, size);
    EXPECT_OK(pthread_create(&thread, &attributes, miss_from_two_sites, map_filled(2 * MIB, 1)));
    EXPECT_OK(pthread_join(thread, NULL));
    while (stack[untouched] == 'x')
        untouched++;
    printf("%zu\n", size - untouched);
    close_link(&fabric);
}

static volatile sig_atomic_t signals_seen;

static void count_signal(int number)
{
    signals_seen++;
}

static bool file_holds(const char *path, const char *part)
{
    static char content[65536];
    FILE *file = fopen(path, "r");
    content[file ? fread(content, 1, sizeof content - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return strstr(content, part);
}

/* daemon FILE [signal]: waits for two reports in FILE, and ends with no chance to write a third. */
CASE(daemon)
{
    bool signalled = argument(1, NULL);
    if (signalled)
        signal(SIGUSR1, count_signal);
    begin();
    for (int i = 1; i <= 2; i++) {
        cycle(1, 64 * KIB, 10, 0);
        if (signalled)
            kill(getpid(), SIGUSR1);
        EXPECT_SOON(file_holds(argument(0, NULL), i == 1 ? "\"requests\": 10," : "\"requests\": 20,"));
    }
    EXPECT_THAT(signals_seen, ==, signalled ? 2 : 0);
    _exit(0);
}

/* One child opens no fabric, and one opens its own. */
CASE(forks)
{
    begin();
    cycle(1, 64 * KIB, 10, 0);
    for (int opens = 0; opens < 2; opens++) {
        int status;
        pid_t child = fork();
        if (child == 0 && opens) {
            begin();
            cycle(1, 64 * KIB, 3, 0);
        }
        if (child == 0)
            exit(0);
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    close_link(&fabric);
}

/* leaves HOW: makes reporting hard, and exits 42. */
CASE(leaves)
{
    const char *how = argument(0, "");
    int ends[2];
    begin();
    cycle(1, 64 * KIB, 10, 0);
    if (strcmp(how, "elsewhere") == 0)
        EXPECT_OK(chdir("/"));
    if (strcmp(how, "no_room") == 0)
        EXPECT_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){500, 500}));
    if (strcmp(how, "broken_pipe") == 0)
        EXPECT(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
    if (strcmp(how, "cancelled") == 0)
        pthread_cancel(pthread_self());
    exit(42);
}

CASE(without_userfaultfd)
{
    block_userfaultfd();
    execlp("sh", "sh", "-c", argument(0, NULL), NULL);
    FAIL("cannot run sh");
}
