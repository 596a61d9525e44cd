/* FIMRC_MODE=observe: which imaginary entries the holders of a real region would have leased. Program
 * context. */
#ifndef SHIM_OBSERVE_H
#define SHIM_OBSERVE_H

struct entry;

/* `entry` may be NULL. */
void observe_hold(const void *handle, struct entry *entry);
/* Returns one of the leases that go with the handle, if it has any. */
void observe_release(const void *handle);
void observe_forked(void);

#endif
