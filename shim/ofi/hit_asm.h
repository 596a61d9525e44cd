/* The commonest hit of fi_mr_reg, in assembly where that pays. It takes no lock. Program context. */
#ifndef SHIM_OFI_HIT_ASM_H
#define SHIM_OFI_HIT_ASM_H

#include "shim/core/domain.h"
#include "shim/ofi/hit.h"

typedef __typeof__(hit_reg) reg_function;

/* Returns hit_reg(), or a function that tries one entry first and then jumps to hit_reg(). */
reg_function *hit_reg_for(const struct reuse_rules *rules);

#endif
