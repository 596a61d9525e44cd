/* Shared and file mappings. usage: shared CASE KIND [PROVIDER] */
#include "tests/programs/support/support.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (2 * MIB) /* one huge page */
#define USED (64 * KIB)
#define REAL (pin->counters->registrations)

static struct fid_domain *domain;
static int file = -1;

static bool is(const char *word)
{
    return strstr(argument(0, ""), word);
}

static int open_file(void)
{
    char name[32];

    if (is("memfd"))
        return memfd_create("shared", is("huge") ? MFD_HUGETLB : 0);
    snprintf(name, sizeof name, "%sfimrc-test-%d", is("posix") ? "/" : "", getpid());
    int opened = is("posix") ? shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600)
                             : open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    EXPECT_OK(is("posix") ? shm_unlink(name) : unlink(name));
    return opened;
}

/* A new object each time, so the pages are new even if the address is not. */
static char *attach(char *where)
{
    char *start;

    if (is("sysv")) {
        int id = shmget(IPC_PRIVATE, SIZE, 0600 | (is("huge") ? SHM_HUGETLB : 0));
        start = shmat(id, where, 0);
        shmctl(id, IPC_RMID, NULL);
    } else {
        file = is("anonymous") ? -1 : open_file();
        EXPECT(is("anonymous") || !ftruncate(file, SIZE));
        start = mmap(where, SIZE, PROT_READ | PROT_WRITE,
                     (is("private") ? MAP_PRIVATE : MAP_SHARED) | (where ? MAP_FIXED_NOREPLACE : 0) |
                         (file < 0 ? MAP_ANONYMOUS : 0),
                     file, 0);
    }
    EXPECT(start != MAP_FAILED && (!where || start == where));
    return start;
}

static void detach(char *start)
{
    EXPECT_OK(is("sysv") ? shmdt(start) : munmap(start, SIZE));
}

/* The end of the mapping is used, which shmdt is not told about. */
static bool carries(char *start, int byte)
{
    return transfer_carries(domain, start + SIZE - USED, USED, LOCAL_RIGHTS, byte);
}

static char *start(void)
{
    domain = open_link("pin").domain;
    return attach(NULL);
}

CASE(repeat)
{
    char *mapping = start();

    for (int i = 0; i < 10; i++)
        EXPECT(carries(mapping, i));
    printf("%d\n", (int)REAL);
}

CASE(replace)
{
    char *mapping = start();

    EXPECT(carries(mapping, 'A') && carries(mapping, 'B'));
    detach(mapping);
    EXPECT(carries(attach(mapping), 'C') && carries(mapping, 'D'));
    EXPECT_THAT(REAL, ==, 2);
    detach(mapping);
    EXPECT(wait_for_unpin(mapping, SIZE));
}

CASE(written_by_another_process)
{
    char *mapping = start();
    int status, registered[2];

    /* The fork comes first, since no entry outlives one. */
    EXPECT_OK(pipe(registered));
    pid_t child = fork();
    if (!child) {
        EXPECT(read(registered[0], &status, 1) == 1);
        memset(mapping, 'A', USED);
        detach(mapping);
        _exit(0);
    }
    register_and_close(domain, mapping, USED, FI_SEND);
    EXPECT(write(registered[1], "", 1) == 1);
    EXPECT(waitpid(child, &status, 0) == child && status == 0 && all_bytes_are(mapping, USED, 'A'));
    EXPECT(pin_matches(must_register(domain, mapping, USED, FI_SEND), mapping, USED));
    EXPECT_THAT(REAL, ==, 1);
}

/* What the option's user promises not to do. Prints what the next transfer carries. */
CASE(truncate)
{
    char *mapping = start();

    EXPECT(carries(mapping, 'A') && !ftruncate(file, 0) && !ftruncate(file, SIZE));
    puts(carries(mapping, 'B') ? "new bytes" : "old bytes");
}

CASE(read_only)
{
    char *mapping = start();
    struct fid_mr *region;

    EXPECT(carries(mapping, 'A') && !mprotect(mapping, SIZE, PROT_READ));
    EXPECT(fi_mr_reg(domain, mapping + SIZE - USED, USED, LOCAL_RIGHTS, 0, 0, 0, &region, NULL) < 0);
}
