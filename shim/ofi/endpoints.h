/*
 * Watches endpoints of every kind, and their contexts, for a cancel or a close. Sends and receives go through
 * other tables, which are left alone. This module takes no lock of its own. Program context.
 */
#ifndef SHIM_OFI_ENDPOINTS_H
#define SHIM_OFI_ENDPOINTS_H

#include "shim/ofi/watched.h"

/* A shared transmit context has its table in the same place as an endpoint, and so may be given too. */
void watch_endpoint(struct fid_ep *ep, const struct trouble_scope *scope);

#endif
