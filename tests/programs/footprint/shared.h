/* `footprint` has programs that are short of memory, address space or pins, and that work without fimrc. */
#ifndef TESTS_FOOTPRINT_SHARED_H
#define TESTS_FOOTPRINT_SHARED_H

#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

/* From this turn of a loop on, its block is parked. */
enum { PARKING_TURNS = 4 };

extern struct fid_domain *domain;

/* Opens `domain` on $PROVIDER, or else on pin. */
void start(void);
bool argument_is(int index, const char *word);
char *filled_block(size_t size);
size_t resident(void);
/* Allocates, registers and frees a block until it is parked. */
void cycle(size_t size, size_t registered, uint64_t access);
/* Leaves the process so many more bytes of address space. */
void limit_address_space(size_t room);
/* A callback for the pin provider. */
void close_slowly(enum pin_event event, void *start, size_t length);
/* `flag` is one of the pairs of letters that smaps gives as VmFlags. */
bool has_flag(const void *address, const char *flag);

#endif
