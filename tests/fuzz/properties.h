/* What must hold for any input. The seeded tests and the fuzzers both check these. */
#ifndef TESTS_OPERATOR_PROPERTIES_H
#define TESTS_OPERATOR_PROPERTIES_H

#include "shim/config/option_value.h"

/* Each returns whether the input was accepted. */
bool check_option_value(const struct option_row *row, const char *value);
bool check_report_bytes(const char *data, size_t length);

#endif
