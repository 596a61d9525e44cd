/* Things done at one exact instant inside fimrc, which x86-64's traps can single out. */
#include "tests/programs/safety/safety.h"

#ifdef __x86_64__

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>

enum { REISSUED = 0x5eed };
static char *volatile doomed, *volatile trimmed_to;

static void unmap_then_reissue(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    if (doomed)
        EXPECT_OK(RAW(munmap, doomed, SIZE));
    doomed = NULL;

    const long old_break = RAW(brk, 0);
    if (trimmed_to)
        EXPECT(RAW(brk, trimmed_to) == (long)trimmed_to);
    registers[REG_RAX] = RAW(ioctl, registers[REG_RDI], registers[REG_RSI], registers[REG_RDX], REISSUED);
    if (trimmed_to)
        EXPECT(RAW(brk, old_break) == old_break);
    trimmed_to = NULL;
}

static void trap_the_start_of_watching(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 5),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UFFDIO_REGISTER, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, REISSUED, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = unmap_then_reissue, .sa_flags = SA_SIGINFO}, NULL);
    filter_system_calls(code, sizeof code / sizeof *code);
}

static void map_by_asm(char *hole)
{
    EXPECT(RAW(mmap, hole, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1) == (long)hole);
}

/* Half of a mapping goes unseen just as a miss on the other half is having it watched. */
CASE(holes_a_mapping_as_it_is_watched)
{
    need_userfaultfd();
    open_pin();
    cached_mapping();
    trap_the_start_of_watching();
    char *kept = (char *)mmap(NULL, 4 * SIZE, PROT_NONE, ANONYMOUS, -1, 0) + SIZE, *holed = kept + SIZE;
    EXPECT_OK(mprotect(kept, 2 * SIZE, READ_WRITE));
    doomed = holed;
    EXPECT(is_fresh(kept) && !doomed);
    map_by_asm(holed);
    EXPECT(is_fresh(holed));
    EXPECT_OK(RAW(munmap, holed, SIZE));
    map_by_asm(holed);
    EXPECT(is_fresh(holed));
}

/* As when another thread frees a block and allocates it again. */
CASE(trims_and_regrows_the_heap_as_it_is_watched)
{
    enum { WINDOW = 32 << 20 };

    need_userfaultfd();
    open_pin();
    cached_mapping();
    trap_the_start_of_watching();
    sbrk(WINDOW - (uintptr_t)sbrk(0) % WINDOW);

    char *kept = sbrk(4 * SIZE), *regrown = kept + 2 * SIZE;
    trimmed_to = kept + SIZE;
    EXPECT(is_fresh(kept) && !trimmed_to);
    EXPECT(is_fresh(regrown) && is_cached(regrown));
    EXPECT_OK(RAW(madvise, regrown, SIZE, MADV_DONTNEED));
    EXPECT(is_fresh(regrown));
}

static volatile int steps_left;
static char *block;

static void free_block(void)
{
    free(block);
    sleep_ms(50); /* for the reaper to get to it */
}

static void count_step(int signal)
{
    if (--steps_left == 0)
        exit(0); /* NOLINT(bugprone-signal-handler): as many programs do */
}

static void exit_after(int steps)
{
    domain = open_link("tcp").domain;
    block = malloc(SIZE);
    register_and_close(domain, block, SIZE, LOCAL_RIGHTS);
    atexit(free_block);
    steps_left = steps;
    signal(SIGTRAP, count_step);
    __asm__ volatile("pushf; orl $0x100, (%%rsp); popf" : : : "memory", "cc"); /* the trap flag */
    for (;;)
        register_and_close(domain, block, SIZE, LOCAL_RIGHTS);
}

CASE(exits_from_a_handler_during_hits)
{
    enum { CHILDREN = 24, STRIDE = 7 };
    pid_t children[CHILDREN];

    open_link("tcp"); /* so that libfabric starts up only once */
    for (int i = 0; i < CHILDREN; i++)
        if (!(children[i] = fork()))
            exit_after(1 + i * STRIDE);
    for (int i = 0; i < CHILDREN; i++)
        await_child(children[i]);
}

#else

CASE(holes_a_mapping_as_it_is_watched)
{
    skip_program("needs x86-64");
}

CASE(trims_and_regrows_the_heap_as_it_is_watched)
{
    skip_program("needs x86-64");
}

CASE(exits_from_a_handler_during_hits)
{
    skip_program("needs x86-64");
}

#endif
