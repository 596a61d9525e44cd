/*
 * The limits in force, with "auto" worked out for this host and its devices. Setting them takes the table's
 * lock, and reading them takes none. Program context.
 */
#ifndef SHIM_CORE_LIMITS_H
#define SHIM_CORE_LIMITS_H

#include "base/compiler.h"

/* How many entries the table needs. This one may be called before limits_start(). */
uint32_t limits_capacity(void);
void limits_start(void);
/* Says that a device which allows `count` registrations is in use. */
void limits_note_device(uint64_t count);
/*
 * For a domain that pins, and whose regions only the program may close. Neither a release, a fork nor
 * another library's failed call can unpin its idle regions, so few bytes may be idle.
 */
void limits_note_program_closes(void);
/* fimrc has taken the place of libfabric's own cache, which would keep so many regions. */
void limits_note_own_cache(uint64_t regions);

uint64_t limits_max_bytes(void);
uint64_t limits_max_regions(void);
/* Returns UINT64_MAX where no limit applies. */
uint64_t limits_memlock(void);
/* Whether that limit could make a registration fail before the memory runs out. */
bool limits_memlock_is_tight(void);
/* The limit on the bytes of all parked blocks together. */
uint64_t limits_parked_bytes(void);
/* Whether the regions that may be held for only a part of their range may together pin so many bytes. */
bool limits_parts_may_pin(uint64_t bytes);

#endif
