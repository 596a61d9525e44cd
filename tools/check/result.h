/* What a check has found, and the rules that judge it. */
#ifndef TOOLS_CHECK_RESULT_H
#define TOOLS_CHECK_RESULT_H

#include "tools/check/cases.h"

enum side { WITHOUT_FIMRC, WITH_FIMRC, SIDE_COUNT };
enum case_verdict { CASE_SKIPPED, CASE_OK, CASE_BETTER, CASE_WORSE };
/* These are the exit statuses. */
enum check_status { CHECK_PASSED, CHECK_WORSE, CHECK_NOT_RUN };

struct result {
    char error[2 * TEXT_BYTES]; /* Why the check could not run, or empty. */
    const char *library;
    bool two_hosts;
    struct message opened; /* An owner's answer to REQUEST_OPEN. */
    struct message answers[CASE_COUNT][SIDE_COUNT];
};

/* Whether the case gave anything to compare with when it ran without fimrc. */
bool result_has_baseline(const struct result *result, size_t number);
enum case_verdict result_verdict(const struct result *result, size_t number);
const char *case_verdict_word(enum case_verdict verdict);
size_t result_count(const struct result *result, enum case_verdict verdict);
enum check_status result_status(const struct result *result);

#endif
