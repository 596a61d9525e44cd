/* What the test programs use and RHEL 8's headers lack. `make check-glibc` includes it in each of them. */
#ifndef TESTS_HARNESS_OLD_HEADERS_H
#define TESTS_HARNESS_OLD_HEADERS_H

#include <sys/syscall.h>
#include <unistd.h>

#define MADV_PAGEOUT 21
#define MREMAP_DONTUNMAP 4
#define SYS_clone3 435
#define UFFD_USER_MODE_ONLY 1

#define closefrom(first) ((void)syscall(436, first, ~0U, 0))
#define gettid() ((pid_t)syscall(SYS_gettid))
#define tgkill(process, thread, signal) syscall(SYS_tgkill, process, thread, signal)

#endif
