/* Prints a check's result for people: the two sides next to each other, the times and a conclusion. */
#ifndef TOOLS_CHECK_RESULT_TEXT_H
#define TOOLS_CHECK_RESULT_TEXT_H

#include "tools/check/result.h"

void result_print_text(const struct result *result);

#endif
