/* fi_mr_reg's commonest hit, written by hand where that pays. Program context. */
#ifndef SHIM_QUICK_H
#define SHIM_QUICK_H

#include "shim/mr.h"

typedef __typeof__(*((struct fi_ops_mr *)0)->reg) reg_function;

/* The portable fi_mr_reg, in mr.c. */
HIDDEN reg_function mr_reg;
/* What to install for this domain: mr_reg, or something that tries one entry first and then jumps to it. */
reg_function *quick_reg_for(const struct reuse_rules *rules);

/* libfabric's six access bits, in the order of enum rights. */
enum { ACCESS_SHIFT = 8 };
#define PLAIN_ACCESS ((uint64_t)RIGHTS_ALL << ACCESS_SHIFT)

#endif
