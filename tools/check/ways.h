/* The main ways in which a program gets new pages at the address of a buffer that it has registered. */
#ifndef TOOLS_CHECK_WAYS_H
#define TOOLS_CHECK_WAYS_H

#include <stddef.h>

/* Each buffer holds at least TRANSFER_BYTES. A failure ends the worker. */
struct way {
    void *(*allocate)(void);
    void *(*replace)(void *buffer); /* Returns the buffer that takes its place. */
    void (*release)(void *buffer);
};

extern const struct way way_free, way_free_large, way_munmap, way_map_over, way_mremap, way_madvise,
    way_around_libc;

/* Returns private anonymous memory, for munmap(). */
void *map_memory(size_t size);
/* Returns memory from malloc(). */
void *allocate_memory(size_t size);

#endif
