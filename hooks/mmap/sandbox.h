/*
 * The prctl interposer. A program's seccomp filter lists the calls that the program makes, and may end it for
 * one of ours. Before such a filter takes effect, fimrc closes its entries, stops its threads and caches
 * nothing more.
 *
 * This module owns no state. To stop, it takes every lock that the last fabric's close does.
 */
#ifndef HOOKS_MMAP_SANDBOX_H
#define HOOKS_MMAP_SANDBOX_H

/* Call it before forwarding a system call. It acts only on one that enters a sandbox. */
void sandbox_note_call(long number, long first, long second, long third);

#endif
