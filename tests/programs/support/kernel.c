#include "tests/programs/support/kernel.h"

#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

long raw_call(long number, long a, long b, long c, long d, long e)
{
#ifdef __x86_64__
    register long fourth __asm__("r10") = d, fifth __asm__("r8") = e, sixth __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long call __asm__("x8") = number, first __asm__("x0") = a, second __asm__("x1") = b;
    register long third __asm__("x2") = c, fourth __asm__("x3") = d, fifth __asm__("x4") = e;
    register long sixth __asm__("x5") = 0;
    __asm__ volatile("svc 0"
                     : "+r"(first)
                     : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "memory");
    return first;
#endif
}

void refuse_call(long number, int error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter))
        skip_program("no seccomp filter can be installed here (%s)", strerror(errno));
}

void refuse_procmap_query(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0xc0686611, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    filter_system_calls(code, sizeof code / sizeof *code);
}

void refuse_privileged_userfaultfd(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, UFFD_USER_MODE_ONLY, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    filter_system_calls(code, sizeof code / sizeof *code);
}

void need_usual_mapping_limit(void)
{
    FILE *file = fopen("/proc/sys/vm/max_map_count", "r");
    long limit;

    EXPECT(file && fscanf(file, "%ld", &limit) == 1);
    fclose(file);
    if (limit > 65536)
        skip_program("vm.max_map_count has been raised");
}

void need_userfaultfd(void)
{
    long descriptor = RAW(userfaultfd, UFFD_USER_MODE_ONLY);

    if (descriptor < 0)
        skip_program("userfaultfd is blocked here (%s)", strerror((int)-descriptor));
    close((int)descriptor);
}

bool map_into_hole(char *hole, size_t length)
{
    char *got = mmap(hole, length, READ_WRITE, ANONYMOUS, -1, 0);

    if (got != hole && got != MAP_FAILED)
        munmap(got, length);
    return got == hole;
}

pthread_t spawn_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;

    EXPECT_OK(pthread_create(&thread, NULL, body, argument));
    return thread;
}

void *join_thread(pthread_t thread)
{
    void *result;

    EXPECT_OK(pthread_join(thread, &result));
    return result;
}

void await_child(pid_t child)
{
    int status = -1;

    EXPECT_THAT(child, >, 0);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        ;
    if (WIFEXITED(status) && WEXITSTATUS(status) == 77)
        _exit(77);
    EXPECT_THAT(status, ==, 0);
}

void run_in_destructor(const char *plugin, void (*function)(void))
{
    void (**on_unload)(void) = dlsym(dlopen(plugin, RTLD_NOW), "on_unload");

    EXPECT(on_unload);
    *on_unload = function;
}
