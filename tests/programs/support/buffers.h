/* Ways in which a program comes by the buffer for each of its messages. */
#ifndef TESTS_PROGRAMS_SUPPORT_BUFFERS_H
#define TESTS_PROGRAMS_SUPPORT_BUFFERS_H

#include <stddef.h>

/* Starts as {way, size}. It belongs to one thread. */
struct buffers {
    const char *way;
    size_t size;
    char *current, *other;
};

/*
 * Returns the buffer for the next message.
 *   fixed, two          One block of the heap, or two in turn.
 *   malloc, huge        A new block each time: of the message's size, or so large that malloc maps it.
 *   munmap, map-fixed, dontneed, mremap, syscall, bare
 *                       New pages at one address. No hook sees the system calls of `bare`.
 */
char *next_buffer(struct buffers *buffers);

#endif
