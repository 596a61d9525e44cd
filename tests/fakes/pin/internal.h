/* Shared by the provider's files: objects.c (libfabric's objects), regions.c (the books), pages.c (pins). */
#ifndef TESTS_FAKES_PIN_INTERNAL_H
#define TESTS_FAKES_PIN_INTERNAL_H

#include "tests/fakes/pin/pin.h"

struct domain {
    struct fid_domain fid;
    struct fabric *fabric;
    _Atomic long regions;
};

extern struct pin_ops pin_ops;
extern struct fi_ops_mr pin_mr_ops;
extern int pin_mr_mode;

/* Opens this thread's ring now, if it can, so that a first registration costs what later ones do. */
void regions_prepare(void);
/* Gives a forked child empty books and rings of its own. */
void regions_forget(void);

/* A ring holds RING_SLOTS pins. Its user serialises the calls on it. Errors are negative errnos. */
enum { RING_SLOTS = 16384 };
struct ring;
int ring_open(struct ring **ring);
/* Replaces the slot's pin; a NULL start and no length leave it empty. */
int ring_pin(struct ring *ring, unsigned slot, void *start, size_t length);
/* Copies between `other` and the pages that were under `address` when the slot was pinned. */
int ring_copy(struct ring *ring, unsigned slot, char *address, char *other, size_t length, bool inward);

#endif
