/* What the cases of `safety` share. Most work on one domain of the pin provider. */
#ifndef TESTS_PROGRAMS_SAFETY_SAFETY_H
#define TESTS_PROGRAMS_SAFETY_SAFETY_H

#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define SIZE (128 * KIB)
#define MAPPED_BLOCK (40 * MIB) /* glibc always unmaps a block of this size */

extern struct fid_domain *domain;

void open_pin(void);
bool argument_is(int index, const char *word);

/* Whether a transfer of SIZE new bytes carries them. */
bool is_fresh(char *buffer);
/* Whether the provider is spared a second request for the buffer. No other thread may be registering. */
bool is_cached(char *buffer);
/* A new mapping of SIZE bytes with an idle entry on it. */
char *cached_mapping(void);

/* A new page that has been asked for twice. */
char *map_and_register_page(void);

/* Each gives the buffer new pages. */
void replace_by_madvise(char *buffer);
void replace_by_munmap(char *buffer);
void replace_by_asm(char *buffer);

/* The buffer's old pages get unpinned with no further call, and its next transfer is fresh. */
void expect_noticed(void (*replace)(char *), char *buffer);
/* The same for a new mapping, which has to be cached first. */
void expect_cache_at_work(void (*replace)(char *));
void expect_nothing_pinned(void);

/* Threads that allocate, map, register, check and release without a pause. Each may be cancelled. */
enum { CHURNERS = 3 };
extern pthread_t churners[CHURNERS];
extern _Atomic uint64_t churned;
void churn_once(uint64_t *seed);
void start_churn(void);
void stop_churn(void);

/* Zeroed memory with a mapping to itself. */
char *map_apart(size_t length);
/* They lie low, so that the kernel lists them before the buffers. */
void map_a_crowd(int count);
int count_mappings(void);
pid_t find_thread(const char *name);
/* The number in the first line of the file that matches the format, such as "rchar: %ld". */
long field_of(const char *path, const char *format);
/* How often the thread has gone to sleep. */
long sleeps_of(const char *thread_name);
/* Whether the other threads use next to no processor time while this one sleeps a little. */
bool other_threads_are_idle(void);

/* The lowest descriptor from `first` on whose link in /proc contains the text, or -1. */
int find_descriptor(int first, const char *text);

#endif
