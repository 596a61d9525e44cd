#include "shim/quantity.h"

#include "shim/text.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

struct unit {
    uint64_t factor;
    const char *setting, *shown;
    const char *spellings; /* each between commas */
};

static const struct unit size_units[] = {
    {1, "", "B", ",,b,byte,bytes,"},
    {UINT64_C(1) << 10, "K", "KiB", ",k,kb,kib,ki,"},
    {UINT64_C(1) << 20, "M", "MiB", ",m,mb,mib,mi,"},
    {UINT64_C(1) << 30, "G", "GiB", ",g,gb,gib,gi,"},
    {UINT64_C(1) << 40, "T", "TiB", ",t,tb,tib,ti,"},
    {0},
};

static const struct unit count_units[] = {
    {1, "", "", ",,"},
    {UINT64_C(1) << 10, "", "", ",k,"},
    {UINT64_C(1) << 20, "", "", ",m,"},
    {0},
};

static const struct unit time_units[] = {
    {1, "ns", "ns", ",ns,"},
    {1000, "us", "us", ",us,\xc2\xb5s,\xce\xbcs,usec,"},
    {1000000, "ms", "ms", ",ms,msec,"},
    {NS_PER_SECOND, "s", "s", ",,s,sec,secs,second,seconds,"},
    {60 * NS_PER_SECOND, "min", "min", ",m,min,mins,minute,minutes,"},
    {3600 * NS_PER_SECOND, "h", "h", ",h,hr,hour,hours,"},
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
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static const struct unit *unit_named(const struct unit *units, const char *name)
{
    char buffer[16];
    struct text needle = text_over(buffer, sizeof buffer, ESCAPE_NONE);
    text_add(&needle, ",%s,", name);
    for (; units->factor && !needle.overflowed && !strchr(name, ','); units++)
        if (strstr(units->spellings, buffer))
            return units;
    return NULL;
}

/* Values stay below 2^63, clear of the marks for "auto" and "unlimited" and safe to add to a clock. */
static bool scaled_parse(const char *word, const struct unit *units, uint64_t *result)
{
    unsigned __int128 digits = 0, divisor = 1;
    unsigned count = 0;
    bool point = false;
    for (word += *word == '+'; is_digit(*word) || (*word == '.' && !point); word++) {
        if (*word == '.') {
            point = true;
            continue;
        }
        if (++count > 24)
            return false;
        digits = digits * 10 + (unsigned)(*word - '0');
        divisor *= point ? 10 : 1;
    }
    const struct unit *unit = unit_named(units, word + strspn(word, " "));
    /* "16.384" with no unit is more likely a thousands mark than a fraction of a byte. */
    if (!count || !unit || (point && unit->factor == 1))
        return false;
    unsigned __int128 value = digits * unit->factor / divisor;
    if (value > INT64_MAX)
        return false;
    *result = (uint64_t)value;
    return true;
}

bool size_parse(const char *word, uint64_t *bytes)
{
    return scaled_parse(word, size_units, bytes);
}

bool count_parse(const char *word, uint64_t *count)
{
    return scaled_parse(word, count_units, count);
}

bool time_parse(const char *word, uint64_t *ns)
{
    return scaled_parse(word, time_units, ns);
}

bool signal_parse(const char *word, int *number)
{
    uint64_t value = 0;
    if (strncmp(word, "sig", 3) == 0)
        word += 3;
    if (strncmp(word, "rtmin", 5) == 0 && (!word[5] || (word[5] == '+' && count_parse(word + 5, &value))))
        value += (uint64_t)SIGRTMIN;
    else
        count_parse(word, &value);

    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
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

static struct words exactly(uint64_t value, const struct unit *unit)
{
    while (value && unit[1].factor && value % unit[1].factor == 0)
        unit++;
    return words_of("%" PRIu64 "%s", value / unit->factor, value ? unit->setting : "");
}

static struct words roughly(uint64_t value, const struct unit *unit)
{
    while (unit[1].factor && value >= unit[1].factor)
        unit++;
    unsigned __int128 tenths = ((unsigned __int128)value * 10 + unit->factor / 2) / unit->factor;
    if (tenths >= 100 || tenths % 10 == 0)
        return words_of("%" PRIu64 " %s",
                        (uint64_t)(((unsigned __int128)value + unit->factor / 2) / unit->factor),
                        unit->shown);
    return words_of("%u.%u %s", (unsigned)(tenths / 10), (unsigned)(tenths % 10), unit->shown);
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
    for (size_t i = 0; i < SIGNAL_COUNT; i++)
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
    if (!part || part >= whole)
        return words_of("%d%%", part ? 100 : 0);
    unsigned tenths = (unsigned)(((unsigned __int128)part * 1000 + whole / 2) / whole);
    if (tenths == 0 || tenths == 1000)
        return words_of("%s%%", tenths ? ">99.9" : "<0.1");
    return tenths % 10 ? words_of("%u.%u%%", tenths / 10, tenths % 10) : words_of("%u%%", tenths / 10);
}
