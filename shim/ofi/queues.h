/*
 * Watches completion queues, event queues and counters for failed operations. Only the calls that report
 * errors are replaced, so a successful read costs nothing. This module takes no lock of its own. Program
 * context.
 */
#ifndef SHIM_OFI_QUEUES_H
#define SHIM_OFI_QUEUES_H

#include "shim/ofi/watched.h"

void watch_cq(struct fid_cq *cq, const struct trouble_scope *scope);
void watch_eq(struct fid_eq *eq, const struct trouble_scope *scope);
void watch_cntr(struct fid_cntr *cntr, const struct trouble_scope *scope);

/* Takes a watched queue's table back, if the provider has replaced it. Any other queue is left alone. */
void watch_cq_again(struct fid_cq *cq);

#endif
