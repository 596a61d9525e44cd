/*
 * Trouble, which is any sign that a program may have given up on a transfer: a cancel, a failed operation or
 * the close of an endpoint. Such a program expects the keys that it has closed to be dead. This module takes
 * the table's lock and closes entries. Program context.
 */
#ifndef SHIM_CORE_REVOKE_H
#define SHIM_CORE_REVOKE_H

#include "shim/core/domain.h"

/* `domain` is only compared, so it may have been closed. NULL stands for every domain. It keeps errno. */
void revoke_on_trouble(const struct domain *domain, enum cause cause);
/* Whether this process has had any trouble. It takes no lock, and may be called anywhere. */
bool trouble_ever_seen(void);

#endif
