/* Runs every case without fimrc and then with it, and shows its progress on a terminal. */
#ifndef TOOLS_CHECK_COMPARE_H
#define TOOLS_CHECK_COMPARE_H

#include "tools/check/far_end.h"
#include "tools/check/result.h"

/* The result must name the library. */
void compare_sides(struct far_end *far_end, struct result *result);

#endif
