#include "tests/unit/report/unit.h"

static TCase *tests;
static uint64_t random_state;

void add_unit_test(const TTest *test)
{
    if (!tests)
        tests = tcase_create("operator");
    tcase_add_test(tests, test);
}

uint64_t chance(uint64_t below)
{
    return random_below(&random_state, below);
}

size_t mutate(char *data, size_t length, size_t room)
{
    static const char *const pieces[] = {
        "0", "9",       "999999999999", ".",        "-",        " ",    "\"", "%", ",",
        "k", "\\u001b", "<x>",          "\xc2\xa0", "\xc2\x9b", "\xff", "{",  "[", "null"};
    for (uint64_t changes = chance(4); changes > 0; changes--) {
        const char *piece = chance(3) ? ANY_OF(pieces) : "";
        size_t at = chance(length + 1), cut = at < length && chance(2), added = strlen(piece);
        if (length + added > room)
            continue;
        memmove(data + at + added, data + at + cut, length - at - cut);
        memcpy(data + at, piece, added); // NOLINT(bugprone-not-null-terminated-result)
        length += added - cut;
    }
    return length;
}

int main(void)
{
    random_state = test_seed();
    Suite *suite = suite_create("operator");
    tcase_set_timeout(tests, 120);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    return srunner_ntests_failed(runner) != 0;
}
