/* Runs a command as a container's default profile would: with io_uring refused. */
#include "tests/programs/support/support.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    EXPECT(argc > 1);
    filter_system_calls(code, sizeof code / sizeof *code);
    execvp(argv[1], argv + 1);
    FAIL("%s: %s", argv[1], strerror(errno));
}
