/*
 * What a forked child gets. No lock is held across a fork, so a child must not trust anything that another
 * thread may have been changing. The rule is that every static variable says which of two things it is:
 *
 *     static PER_PROCESS uint64_t hits;   zero in a child, and so it takes no initialiser
 *     static INHERITED size_t page_size;  the same in a child as in its parent
 *
 * `make check-structure` fails for a variable that says neither. Locks and service threads are always
 * PER_PROCESS. Keep large arrays INHERITED and make their counts PER_PROCESS.
 *
 * This module takes no lock. Its functions are for program context.
 */
#ifndef BASE_FORK_H
#define BASE_FORK_H

#include "base/compiler.h"

#define PER_PROCESS __attribute__((section(".bss.per_process")))

/* The section serves only to show the mark to the check. */
#ifdef FIMRC_DEBUG
#define INHERITED __attribute__((section(".data.inherited")))
#else
#define INHERITED
#endif

/*
 * Names a function to run once in each child, for the work that zeroing cannot do, such as closing a
 * descriptor. These functions run in no particular order, after the PER_PROCESS variables have become zero.
 */
#define AFTER_FORK(function)                                                                                 \
    static void (*const function##_after_fork)(void) __attribute__((used, section(".after_fork"))) = function

/* Makes the rule hold for children of libc's fork(). Call it once, from a constructor. */
void fork_init(void);
/* Has the kernel do the zeroing from now on, so that the rule also holds for children of _Fork and clone. */
void fork_enable_kernel_wipe(void);
/* Runs the AFTER_FORK functions, if this process is a child that has not run them yet. */
void fork_finish_in_child(void);

/*
 * The process's id, with no system call as a rule. A child of _Fork may get its parent's until the wipe is
 * on.
 */
long fork_process_id(void);

/* For assertions. */
bool fork_is_per_process(const void *variable);

#endif
