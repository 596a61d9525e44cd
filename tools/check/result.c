#include "tools/check/result.h"

bool result_has_baseline(const struct result *result, size_t number)
{
    const enum outcome without = result->answers[number][WITHOUT_FIMRC].outcome;

    return without == OUTCOME_RIGHT || without == OUTCOME_WRONG;
}

enum case_verdict result_verdict(const struct result *result, size_t number)
{
    const enum outcome without = result->answers[number][WITHOUT_FIMRC].outcome;
    const enum outcome with = result->answers[number][WITH_FIMRC].outcome;

    if (without == OUTCOME_RIGHT && with == OUTCOME_RIGHT)
        return CASE_OK;
    if (without == OUTCOME_RIGHT && (with == OUTCOME_WRONG || with == OUTCOME_BROKEN))
        return CASE_WORSE;
    if (without == OUTCOME_WRONG && with == OUTCOME_RIGHT)
        return CASE_BETTER;
    return CASE_SKIPPED;
}

const char *case_verdict_word(enum case_verdict verdict)
{
    static const char *const words[] = {
        [CASE_SKIPPED] = "skipped",
        [CASE_OK] = "ok",
        [CASE_BETTER] = "better",
        [CASE_WORSE] = "worse",
    };

    return words[verdict];
}

size_t result_count(const struct result *result, enum case_verdict verdict)
{
    size_t count = 0;

    for (size_t number = 0; number < CASE_COUNT; number++)
        if (result_verdict(result, number) == verdict)
            count++;
    return count;
}

enum check_status result_status(const struct result *result)
{
    if (*result->error)
        return CHECK_NOT_RUN;
    if (result_count(result, CASE_WORSE) > 0)
        return CHECK_WORSE;
    return CHECK_PASSED;
}
