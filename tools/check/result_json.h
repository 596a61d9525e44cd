/* Prints a check's result as JSON, with the facts about the host that a bug report needs. */
#ifndef TOOLS_CHECK_RESULT_JSON_H
#define TOOLS_CHECK_RESULT_JSON_H

#include "tools/check/result.h"

void result_print_json(const struct result *result);

#endif
