/*
 * Recognises the tools that check a program's use of memory, so that fimrc neither blinds nor upsets them.
 *
 * This module owns no state and takes no lock.
 */
#ifndef HOOKS_WATCH_CHECKERS_H
#define HOOKS_WATCH_CHECKERS_H

#include <stdbool.h>

/* Valgrind replaces malloc and free in place, guards the bytes around each block, and lacks userfaultfd. */
bool checker_is_valgrind(void);
/* ThreadSanitizer cannot see the locks and atomics of a library that was not compiled for it. */
bool checker_is_thread_sanitizer(void);
/*
 * Linking with -lmcheck puts a header of its own before each block, which an older glibc cannot measure. It
 * is not safe for a second thread to allocate.
 */
bool checker_is_mcheck(void);
/* Whether mcheck is at work, as it also is in a program that has called mcheck(). This one allocates. */
bool checker_floods_new_blocks(void);
/* Whether a sanitizer or glibc checks, fills or traces each block, and so must see every malloc and free. */
bool checker_sees_every_block(void);

#endif
