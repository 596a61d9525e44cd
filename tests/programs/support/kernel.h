/*
 * The kernel and threads as the safety tests use them: calls that go around libc, and calls that are refused.
 */
#ifndef TESTS_SUPPORT_KERNEL_H
#define TESTS_SUPPORT_KERNEL_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#define PAGE ((size_t)getpagesize())
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* RAW(munmap, start, length) is inline assembly, which no hook sees. An error is returned as -errno. */
#define RAW(name, ...) RAW_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0)
#define RAW_(number, a, b, c, d, e, ...)                                                                     \
    raw_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))
long raw_call(long number, long a, long b, long c, long d, long e);

/* From now on the call fails in every thread and child, as under a container's seccomp profile. */
void refuse_call(long number, int error);
/* From now on this thread cannot ask about one mapping, as before Linux 6.11. */
void refuse_procmap_query(void);
/* Treats the process as vm.unprivileged_userfaultfd=0 treats an ordinary user's. */
void refuse_privileged_userfaultfd(void);
/* Skips the program if the kernel would refuse fimrc a userfaultfd. */
void need_userfaultfd(void);
/* Skips the program if vm.max_map_count has been raised. */
void need_usual_mapping_limit(void);

/* Maps anonymous memory into a hole, giving only a hint. False if it did not land there. */
bool map_into_hole(char *hole, size_t length);

/* Loads destructor.so from this path, and has the function run at exit, after fimrc's destructor. */
void run_in_destructor(const char *plugin, void (*function)(void));

pthread_t spawn_thread(void *(*body)(void *), void *argument);
void *join_thread(pthread_t thread);
/* Fails the program unless the child exits 0, or skips it if the child did. */
void await_child(pid_t child);

#endif
