#include "shim/config/quantity.h"

#include "base/clock.h"
#include "base/compiler.h"
#include "base/text.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

enum { MOST_SPELLINGS = 6, MOST_DIGITS = 24 };

/* A multiple of a base unit. Each table of them rises, and ends with a factor of 0. */
struct multiple {
    uint64_t factor;
    const char *setting;                   /* The suffix of an exact value. */
    const char *shown;                     /* The suffix of a rounded value. */
    const char *spellings[MOST_SPELLINGS]; /* The suffixes that are parsed. */
};

static const struct multiple size_units[] = {
    {1, "", "B", {"", "b", "byte", "bytes"}},
    {UINT64_C(1) << 10, "K", "KiB", {"k", "kb", "kib", "ki"}},
    {UINT64_C(1) << 20, "M", "MiB", {"m", "mb", "mib", "mi"}},
    {UINT64_C(1) << 30, "G", "GiB", {"g", "gb", "gib", "gi"}},
    {UINT64_C(1) << 40, "T", "TiB", {"t", "tb", "tib", "ti"}},
    {0},
};

static const struct multiple count_units[] = {
    {1, "", "", {""}},
    {UINT64_C(1) << 10, "", "", {"k"}},
    {UINT64_C(1) << 20, "", "", {"m"}},
    {0},
};

static const struct multiple time_units[] = {
    {1, "ns", "ns", {"ns"}},
    {1000, "us", "us", {"us", "\xc2\xb5s", "\xce\xbcs", "usec"}},
    {MILLISECOND, "ms", "ms", {"ms", "msec"}},
    {SECOND, "s", "s", {"", "s", "sec", "secs", "second", "seconds"}},
    {60 * SECOND, "min", "min", {"m", "min", "mins", "minute", "minutes"}},
    {3600 * SECOND, "h", "h", {"h", "hr", "hour", "hours"}},
    {0},
};

/* Taking over any other signal would change how the program stops, crashes or waits. */
static const struct {
    const char *word, *setting;
    int number;
} signals[] = {{"usr1", "USR1", SIGUSR1},
               {"usr2", "USR2", SIGUSR2},
               {"hup", "HUP", SIGHUP},
               {"urg", "URG", SIGURG},
               {"winch", "WINCH", SIGWINCH}};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static const struct multiple *unit_named(const struct multiple *units, const char *name)
{
    for (const struct multiple *unit = units; unit->factor; unit++)
        for (size_t i = 0; i < MOST_SPELLINGS && unit->spellings[i]; i++)
            if (strcmp(unit->spellings[i], name) == 0)
                return unit;
    return NULL;
}

/*
 * Parses a decimal number and its unit. Values stay below 2^63, so they cannot be taken for OPTION_AUTO or
 * OPTION_UNLIMITED, and can be added to a clock.
 */
static bool quantity_parse(const char *word, const struct multiple *units, uint64_t *result)
{
    unsigned __int128 digits = 0, divisor = 1;
    unsigned count = 0;
    bool point = false;

    if (*word == '+')
        word++;
    for (; is_digit(*word) || (*word == '.' && !point); word++) {
        if (*word == '.') {
            point = true;
            continue;
        }
        if (++count > MOST_DIGITS)
            return false;
        digits = digits * 10 + (unsigned)(*word - '0');
        if (point)
            divisor *= 10;
    }
    const struct multiple *unit = unit_named(units, word + strspn(word, " "));
    if (!count || !unit)
        return false;
    /* "16.384" with no unit is more likely a thousands mark than a fraction of a byte. */
    if (point && unit->factor == 1)
        return false;
    unsigned __int128 value = digits * unit->factor / divisor;
    if (value > INT64_MAX)
        return false;
    *result = (uint64_t)value;
    return true;
}

bool size_parse(const char *word, uint64_t *bytes)
{
    return quantity_parse(word, size_units, bytes);
}

bool count_parse(const char *word, uint64_t *count)
{
    return quantity_parse(word, count_units, count);
}

bool time_parse(const char *word, uint64_t *ns)
{
    return quantity_parse(word, time_units, ns);
}

/* Returns the number that "rtmin", "rtmin+N" or a plain number stands for, or else 0. */
static uint64_t signal_number(const char *word)
{
    uint64_t value = 0;

    if (strcmp(word, "rtmin") == 0)
        return (uint64_t)SIGRTMIN;
    if (strncmp(word, "rtmin+", strlen("rtmin+")) == 0 && count_parse(word + strlen("rtmin"), &value))
        return (uint64_t)SIGRTMIN + value;
    count_parse(word, &value);
    return value;
}

bool signal_parse(const char *word, int *number)
{
    if (strncmp(word, "sig", strlen("sig")) == 0)
        word += strlen("sig");

    const uint64_t value = signal_number(word);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (strcmp(word, signals[i].word) == 0 || value == (uint64_t)signals[i].number) {
            *number = signals[i].number;
            return true;
        }
    }
    if (value < (uint64_t)SIGRTMIN || value > (uint64_t)SIGRTMAX)
        return false;
    *number = (int)value;
    return true;
}

__attribute__((format(printf, 1, 2))) static struct words words_of(const char *format, ...)
{
    struct words words;
    struct text text = text_over(words.s, sizeof words.s, ESCAPE_NONE);
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&text, format, &arguments);
    va_end(arguments);
    return words;
}

/* Uses the largest unit that divides the value. */
static struct words exactly(uint64_t value, const struct multiple *unit)
{
    if (value == 0)
        return words_of("0");
    while (unit[1].factor && value % unit[1].factor == 0)
        unit++;
    return words_of("%" PRIu64 "%s", value / unit->factor, unit->setting);
}

/* Returns value * scale / divisor, rounded to the nearest. */
static uint64_t rounded_ratio(uint64_t value, uint64_t scale, uint64_t divisor)
{
    return (uint64_t)(((unsigned __int128)value * scale + divisor / 2) / divisor);
}

/* Uses the largest unit that the value reaches, with one decimal below 10. */
static struct words roughly(uint64_t value, const struct multiple *unit)
{
    while (unit[1].factor && value >= unit[1].factor)
        unit++;

    const uint64_t tenths = rounded_ratio(value, 10, unit->factor);
    if (tenths >= 100 || tenths % 10 == 0)
        return words_of("%" PRIu64 " %s", rounded_ratio(value, 1, unit->factor), unit->shown);
    return words_of("%" PRIu64 ".%" PRIu64 " %s", tenths / 10, tenths % 10, unit->shown);
}

struct words size_setting(uint64_t bytes)
{
    return exactly(bytes, size_units);
}

struct words time_setting(uint64_t ns)
{
    return exactly(ns, time_units);
}

struct words signal_setting(int number)
{
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (number == signals[i].number)
            return words_of("%s", signals[i].setting);
    return words_of("RTMIN+%d", number - SIGRTMIN);
}

struct words size_words(uint64_t bytes)
{
    return roughly(bytes, size_units);
}

struct words time_words(uint64_t ns)
{
    return roughly(ns, time_units);
}

struct words count_words(uint64_t count)
{
    return words_of("%" PRIu64, count);
}

struct words share_words(uint64_t part, uint64_t whole)
{
    if (part == 0)
        return words_of("0%%");
    if (part >= whole)
        return words_of("100%%");

    const unsigned tenths = (unsigned)rounded_ratio(part, 1000, whole);
    if (tenths == 0)
        return words_of("<0.1%%");
    if (tenths == 1000)
        return words_of(">99.9%%");
    if (tenths % 10 == 0)
        return words_of("%u%%", tenths / 10);
    return words_of("%u.%u%%", tenths / 10, tenths % 10);
}
