#include "tests/fuzz/properties.h"
#include "tests/unit/report/unit.h"

#include "shim/config/quantity.h"

#include <ctype.h>

static const struct {
    const char *name, *typed, *meant; /* meant is NULL for a value that must be refused */
} spellings[] = {
    {"MODE", " Share\r", "share"},
    {"MODE", "\"observe\"", "observe"},
    {"MODE", "0", "off"},
    {"MODE", "", "cache"},
    {"MODE", "cach", NULL},
    {"MODE", "cache share", NULL},
    {"MAX_BYTES", "1G", "1G"},
    {"MAX_BYTES", "1 gib", "1G"},
    {"MAX_BYTES", "1\u00a0GB\u00a0", "1G"},
    {"MAX_BYTES", "1.5G", "1536M"},
    {"MAX_BYTES", "010", "10"},
    {"MAX_BYTES", "4096B", "4K"},
    {"MAX_BYTES", "2T", "2T"},
    {"MAX_BYTES", "Unlimited", "unlimited"},
    {"MAX_BYTES", "1,5G", NULL},
    {"MAX_BYTES", "1.024", NULL},
    {"MAX_BYTES", "-1", NULL},
    {"MAX_BYTES", "G", NULL},
    {"MAX_BYTES", "1e9", NULL},
    {"MAX_BYTES", "0x10", NULL},
    {"MAX_BYTES", "50%", NULL},
    {"MAX_BYTES", "16777216T", NULL},
    {"MAX_BYTES", "18446744073709551614", NULL},
    {"MAX_REGIONS", "16k", "16384"},
    {"MAX_REGIONS", "16,384", NULL},
    {"MAX_REGIONS", "16.384", NULL},
    {"MIN_SIZE", "unlimited", NULL},
    {"IDLE_TIMEOUT", "30", "30s"},
    {"IDLE_TIMEOUT", "0.25 s", "250ms"},
    {"IDLE_TIMEOUT", "2m", "2min"},
    {"IDLE_TIMEOUT", "NEVER", "never"},
    {"IDLE_TIMEOUT", "1:30", NULL},
    {"STATS_INTERVAL", "0", "never"},
    {"STATS_INTERVAL", "1us", NULL},
    {"USERFAULTFD", "TRUE", "yes"},
    {"WIDEN", "Off", "no"},
    {"WIDEN", "2", NULL},
    {"PROVIDERS", "Verbs, EFA,", "verbs,efa"},
    {"PROVIDERS", "^ tcp shm", "^tcp,shm"},
    {"PROVIDERS", "^", NULL},
    {"PROVIDERS", "tcp,^shm", NULL},
    {"STATS", "1", "stderr"},
    {"STATS", "no", "off"},
    {"STATS", " My Job/%H", NULL},
    {"STATS", " My Job/%h.JSON\r", "My Job/%h.JSON"},
    {"STATS", "report%", NULL},
    {"STATS_SIGNAL", "sigusr2", "USR2"},
    {"STATS_SIGNAL", "10", "USR1"},
    {"STATS_SIGNAL", "SIGRTMIN+3", "RTMIN+3"},
    {"STATS_SIGNAL", "RTMIN+99", NULL},
    {"STATS_SIGNAL", "SEGV", NULL},
    {"STATS_SIGNAL", "9", NULL},
};

static const char *understood(const char *suffix, const char *typed)
{
    static char buffer[OPTION_PATH_SIZE];
    static struct options parsed;
    snprintf(buffer, sizeof buffer, "FIMRC_%s", suffix);
    const struct option_row *row = option_named(buffer);
    if (!option_parse(row, typed, &parsed))
        return NULL;
    struct text text = text_over(buffer, sizeof buffer, ESCAPE_NONE);
    option_show(row, &parsed, &text);
    return buffer;
}

UNIT_TEST(values_mean_what_people_mean_or_are_refused)
{
    for (size_t i = 0; i < COUNT(spellings); i++) {
        const char *got = understood(spellings[i].name, spellings[i].typed), *meant = spellings[i].meant;
        EXPECT_MSG(got && meant ? strcmp(got, meant) == 0 : got == meant, "%s=%s gave %s", spellings[i].name,
                   spellings[i].typed, got ? got : "a refusal");
    }
}

UNIT_TEST(any_spelling_of_a_size_gives_its_bytes)
{
    static const char *const spaces[] = {"", " ", "\t", "\r", "\r\n"}, *const endings[] = {"", "B", "iB"};
    for (int i = 0; i < 20000; i++) {
        uint64_t number = chance(1 << 22), power = 1 + chance(4);
        char typed[64];
        snprintf(typed, sizeof typed, "%s%lu%s%c%s%s", ANY_OF(spaces), number, spaces[chance(2)],
                 " KMGT"[power], ANY_OF(endings), ANY_OF(spaces));
        for (char *at = typed; *at; at++)
            *at = chance(2) ? tolower(*at) : *at;
        EXPECT_MSG(option_parse(option_named("FIMRC_MAX_BYTES"), typed, &options), "%s", typed);
        EXPECT_THAT(options.max_bytes, ==, number << (10 * power));
    }
}

UNIT_TEST(any_value_is_refused_whole_or_reads_back_the_same)
{
    int accepted = 0, rounds = 20000;
    for (int i = 0; i < rounds; i++) {
        char value[256], name[64];
        size_t from = chance(COUNT(spellings));
        snprintf(name, sizeof name, "FIMRC_%s", spellings[from].name);
        strcpy(value, spellings[from].typed);
        value[mutate(value, strlen(value), sizeof value - 1)] = '\0';
        accepted +=
            check_option_value(chance(4) ? option_named(name) : &option_table[chance(OPTION_COUNT)], value);
    }
    EXPECT(accepted > rounds / 20 && accepted < rounds - rounds / 20);
}

UNIT_TEST(a_mistyped_name_finds_the_one_meant)
{
    static const char *const names[][2] = {
        {"FIMRC_MAXBYTES", "FIMRC_MAX_BYTES"}, {"FIMRC_TIMEOUT", "FIMRC_IDLE_TIMEOUT"},
        {"FIMRC_STAT", "FIMRC_STATS"},         {"FIMRC_PROVIDER", "FIMRC_PROVIDERS"},
        {"FIMRC_LOG_LEVEL", "FIMRC_LOG"},      {"fimrc_mode", "FIMRC_MODE"},
        {"FIMRC_REMTOE", "FIMRC_REMOTE"},
    };
    for (size_t i = 0; i < COUNT(names); i++)
        EXPECT_TEXT(option_nearest(names[i][0], strlen(names[i][0]))->name, names[i][1]);
}

UNIT_TEST(a_list_of_providers_matches_whole_core_names)
{
    const struct option_row *row = option_named("FIMRC_PROVIDERS");
    EXPECT(option_parse(row, "verbs;ofi_rxm,psm2", &options));
    EXPECT(options_allow_provider("verbs") && options_allow_provider("psm2"));
    EXPECT(!options_allow_provider("psm") && !options_allow_provider("tcp"));
    EXPECT(option_parse(row, "^tcp,shm", &options));
    EXPECT(options_allow_provider("verbs") && !options_allow_provider("shm"));
}

UNIT_TEST(the_formatter_agrees_with_printf_in_any_room)
{
#define FORMAT "%d|%5u|%-6s|%.*s|%03x|%ld|%zu|%c%%"
    for (int i = 0; i < 5000; i++) {
        char ours[100], theirs[100];
        size_t room = 1 + chance(sizeof ours);
        long number = (long)(chance(UINT64_MAX) >> chance(64)) * (chance(2) ? 1 : -1);
#define VALUES (int)number, (unsigned)i, "ab", i % 5, "xyz", (unsigned)i, number, (size_t)number, 'q'
        struct text text = text_over(ours, room, ESCAPE_TERMINAL);
        text_add(&text, FORMAT, VALUES);
        EXPECT_THAT(text.overflowed, ==, (size_t)snprintf(theirs, room, FORMAT, VALUES) >= room);
        EXPECT_TEXT(ours, theirs);
    }
}

UNIT_TEST(rounding_never_claims_all_or_nothing)
{
    EXPECT_TEXT(share_words(99999, 100000).s, ">99.9%");
    EXPECT_TEXT(share_words(1, 100000).s, "<0.1%");
    EXPECT_TEXT(share_words(5, 8).s, "62.5%");
    EXPECT_TEXT(size_words(1536).s, "1.5 KiB");
    EXPECT_TEXT(time_words(12460000).s, "12 ms");
}
