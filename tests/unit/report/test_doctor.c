/* `fimrc doctor` must say of the host what the library finds. Each test runs in a process of its own. */
#include "tests/unit/report/unit.h"

#include "tools/doctor_host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

static const char *output_of(void (*check)(void))
{
    static char output[1024];
    const int file = memfd_create("stdout", 0);

    fflush(stdout);
    EXPECT(file >= 0 && dup2(file, STDOUT_FILENO) >= 0);
    check();
    fflush(stdout);
    EXPECT(pread(file, output, sizeof output - 1, 0) > 0);
    return output;
}

/* This gives the process every capability, as root has in a rootless container. */
static bool become_root_of_a_user_namespace(void)
{
    const unsigned user = geteuid();

    if (unshare(CLONE_NEWUSER) != 0)
        return false;

    const int map = open("/proc/self/uid_map", O_WRONLY);
    return map >= 0 && dprintf(map, "0 %u 1", user) > 0;
}

UNIT_TEST(the_capability_of_a_user_namespace_does_not_lift_the_memlock_limit)
{
    const struct rlimit limit = {64 * 1024, 64 * 1024};

    EXPECT(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    if (!become_root_of_a_user_namespace()) {
        fprintf(stderr, "%s: not checked, since no user namespace can be made here\n", __func__);
        return;
    }
    EXPECT_CONTAINS(output_of(check_memlock), "warn  memlock      only 64 KiB");
}

UNIT_TEST(userfaultfd_is_unavailable_where_its_descriptor_cannot_be_isolated)
{
    struct sock_filter refuse_close_range[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {COUNT(refuse_close_range), refuse_close_range};

    EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    EXPECT_CONTAINS(output_of(check_userfaultfd), "warn  userfaultfd  unavailable");
}
