/*
 * Reads a seccomp filter, to tell whether fimrc could work under it. `seccomp_lock` guards the working
 * memory, and its holder takes no other lock. Program context.
 */
#ifndef HOOKS_MMAP_SECCOMP_FILTER_H
#define HOOKS_MMAP_SECCOMP_FILTER_H

#include <linux/filter.h>
#include <stdbool.h>

/*
 * False if the filter may kill or signal a thread for a call that fimrc makes, or may keep our threads from
 * sleeping or ending. fimrc copes with the refusal of any other call.
 */
bool seccomp_filter_is_harmless(const struct sock_fprog *filter);

#endif
