#include "tools/check/result_text.h"

#include "shim/config/quantity.h"
#include "tools/check/offer.h"
#include "tools/command.h"

#include <inttypes.h>
#include <rdma/fabric.h>

static void print_heading(const struct result *result)
{
    const struct message *opened = &result->opened;
    const uint32_t version = (uint32_t)opened->libfabric_version;

    say("fimrc " FIMRC_VERSION " on %s, domain %s, libfabric %u.%u, ", opened->provider, opened->domain,
        FI_MAJOR(version), FI_MINOR(version));
    if (result->two_hosts)
        say("with a peer on %s\n", opened->host);
    else
        say("on one host\n");
}

static const char *cell(const struct message *answer)
{
    if (answer->outcome == OUTCOME_NOT_RUN)
        return "not run";
    if (answer->outcome == OUTCOME_BROKEN)
        return "failed";
    return answer->text;
}

static void print_case(const struct result *result, size_t number)
{
    static const enum style styles[] = {
        [CASE_SKIPPED] = STYLE_WARNING,
        [CASE_OK] = STYLE_GOOD,
        [CASE_BETTER] = STYLE_GOOD,
        [CASE_WORSE] = STYLE_BAD,
    };
    const struct message *answers = result->answers[number];
    const enum case_verdict verdict = result_verdict(result, number);

    set_style(styles[verdict]);
    say("%-8s", case_verdict_word(verdict));
    set_style(STYLE_PLAIN);
    say(" %-27s %-14s ", check_cases[number].words, cell(&answers[WITHOUT_FIMRC]));
    if (answers[WITH_FIMRC].requests > 0)
        say("%-14s %" PRIu64 " of %" PRIu64 "\n", cell(&answers[WITH_FIMRC]), answers[WITH_FIMRC].hits,
            answers[WITH_FIMRC].requests);
    else
        say("%s\n", cell(&answers[WITH_FIMRC]));
    if (answers[WITHOUT_FIMRC].outcome == OUTCOME_BROKEN)
        say("           without fimrc: %s\n", answers[WITHOUT_FIMRC].text);
    if (answers[WITH_FIMRC].outcome == OUTCOME_BROKEN)
        say("           with fimrc: %s\n", answers[WITH_FIMRC].text);
}

static bool has_times(const struct result *result, size_t number)
{
    return check_cases[number].timed_bytes > 0 && result_verdict(result, number) == CASE_OK;
}

static void print_times(const struct result *result, size_t number)
{
    const struct message *without = &result->answers[number][WITHOUT_FIMRC];
    const struct message *with = &result->answers[number][WITH_FIMRC];

    say("%18s  %10s  %13s  %10s  ", size_words(check_cases[number].timed_bytes).s,
        time_words(without->first_ns).s, time_words(without->repeat_ns).s, time_words(with->repeat_ns).s);
    if (with->hits > 0 && with->repeat_ns < without->repeat_ns)
        say("%10s\n", time_words(without->repeat_ns - with->repeat_ns).s);
    else
        say("%10s\n", "nothing");
}

static void print_conclusion(const struct result *result)
{
    const size_t worse = result_count(result, CASE_WORSE);
    const size_t better = result_count(result, CASE_BETTER);
    const size_t skipped = result_count(result, CASE_SKIPPED);
    uint64_t hits = 0;

    for (size_t number = 0; number < CASE_COUNT; number++)
        hits += result->answers[number][WITH_FIMRC].hits;
    if (worse > 0) {
        say("\nFAILED: fimrc made %zu of %d cases worse. Do not use it here with these settings.\n"
            "Please report the output of 'fimrc check --json'.\n",
            worse, CASE_COUNT);
        return;
    }
    say("\nPassed: fimrc made no case worse");
    if (better > 0)
        say(", and %zu better", better);
    say(".\n");
    if (skipped > 0)
        say("A skipped case does not arise on this provider, or fails on it without fimrc too.\n");
    if (uses_sockets(result->opened.provider))
        say("%s pins no memory, so this proves little about an RDMA device. See --provider.\n",
            result->opened.provider);
    if (hits == 0)
        say("fimrc served no request from its cache here. 'fimrc doctor' says why.\n");
}

void result_print_text(const struct result *result)
{
    print_heading(result);
    set_style(STYLE_BOLD);
    say("\n%-8s %-27s %-14s %-14s %s\n", "", "case", "without fimrc", "with fimrc", "hits");
    set_style(STYLE_PLAIN);
    for (size_t number = 0; number < CASE_COUNT; number++)
        if (!has_times(result, number))
            print_case(result, number);

    set_style(STYLE_BOLD);
    say("\n%18s  %10s  %13s  %10s  %10s\n", "register and close", "first time", "without fimrc", "with fimrc",
        "saved");
    set_style(STYLE_PLAIN);
    for (size_t number = 0; number < CASE_COUNT; number++)
        if (has_times(result, number))
            print_times(result, number);
    print_conclusion(result);
}
