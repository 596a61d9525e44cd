/*
 * The malloc arena of a service that allocates. glibc keeps a few small blocks for a thread as long as it
 * lives, and gives back only the top of a heap. Among the program's blocks, those of a service could keep any
 * amount of freed memory resident, so it looks for an empty arena.
 *
 * This module owns one block, a count and the addresses of the chosen arenas. It takes only the allocator's
 * locks.
 */
#ifndef BASE_SERVICE_ARENA_H
#define BASE_SERVICE_ARENA_H

#include "base/compiler.h"

/* Says whether a call of malloc returns one of glibc's own blocks. */
void service_arena_set_glibc(bool malloc_is_glibc);
/*
 * Where there is only one arena, the thread has to share it. So these keep room for its blocks beside those
 * of the first fabric, below whatever the program allocates later. Give the room up just before the thread
 * starts.
 */
void service_arena_keep_room(void);
void service_arena_give_up_room(void);
/*
 * Makes the calling thread's first allocation. Returns false if that has given it an arena which the program
 * has used, and another thread may get a better one while this one lives.
 */
bool service_arena_take(void);

/* For the program's threads, each of which may leave an arena. */
void service_arena_note_thread_end(void);
/* At most how many arenas the program's ended threads have left. */
uint32_t service_arena_free_count(void);

/* Whether the heap of an empty arena that was taken may grow up to here. This one may be called anywhere. */
bool service_arena_ends_at(uintptr_t address);

#endif
