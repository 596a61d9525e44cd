/* Reads and spells the value of each kind of option. */
#include "shim/option_table.h"
#include "shim/quantity.h"

#include <string.h>

enum { SHORTEST_INTERVAL_NS = 10000000 };

struct span {
    const char *start;
    size_t length;
};

static bool is_one_of(const char *word, const char *list)
{
    size_t length = strlen(word);
    for (; *list; list += strspn(list, " ")) {
        size_t next = strcspn(list, " ");
        if (next == length && memcmp(list, word, length) == 0)
            return true;
        list += next;
    }
    return false;
}

static bool is_yes(const char *word)
{
    return is_one_of(word, "yes on true 1");
}

static bool is_no(const char *word)
{
    return is_one_of(word, "no off false 0");
}

/* ASCII space, or the no-break space that comes with text pasted from a web page. */
static size_t space_at(const char *at, size_t left)
{
    if (left >= 2 && at[0] == '\xc2' && at[1] == '\xa0')
        return 2;
    return left >= 1 && (*at == ' ' || (*at >= '\t' && *at <= '\r'));
}

static struct span without_space(struct span span)
{
    for (size_t step; (step = space_at(span.start, span.length)); span.length -= step)
        span.start += step;
    while (span.length) {
        if (span.length >= 2 && space_at(span.start + span.length - 2, 2) == 2)
            span.length -= 2;
        else if (space_at(span.start + span.length - 1, 1))
            span.length--;
        else
            break;
    }
    return span;
}

/* Quotes go too: the env files of Docker and of job schedulers pass them on as typed. */
static struct span trimmed(const char *value)
{
    struct span span = without_space((struct span){value, strlen(value)});
    while (span.length >= 2 && (*span.start == '"' || *span.start == '\'') &&
           span.start[span.length - 1] == *span.start)
        span = without_space((struct span){span.start + 1, span.length - 2});
    return span;
}

/* Leaves the word empty, which nothing accepts, if the value is too long. */
static void lower(struct span span, char word[OPTION_LIST_SIZE])
{
    size_t length = 0;
    for (size_t at = 0; at < span.length && span.length < OPTION_LIST_SIZE;) {
        size_t space = space_at(span.start + at, span.length - at);
        int character = space ? ' ' : (unsigned char)span.start[at];
        word[length++] = (char)(character >= 'A' && character <= 'Z' ? character + 'a' - 'A' : character);
        at += space ? space : 1;
    }
    word[length] = '\0';
}

static bool choice_parse(const struct option_row *row, const char *word, unsigned *choice)
{
    for (unsigned i = 0; i < OPTION_CHOICES && row->choices[i]; i++) {
        const char *name = row->choices[i];
        if (strcmp(word, name) == 0 || (is_yes(word) && is_yes(name)) || (is_no(word) && is_no(name))) {
            *choice = i;
            return true;
        }
    }
    return false;
}

static bool switch_parse(const char *word, bool *value)
{
    if (!is_yes(word) && !is_no(word))
        return false;
    *value = is_yes(word);
    return true;
}

static bool limit_parse(const char *word, bool (*parse)(const char *, uint64_t *), uint64_t *limit)
{
    if (!is_one_of(word, "auto unlimited inf infinity"))
        return parse(word, limit);
    *limit = strcmp(word, "auto") == 0 ? OPTION_AUTO : OPTION_UNLIMITED;
    return true;
}

static bool period_parse(const char *word, bool is_interval, uint64_t *ns)
{
    uint64_t value = OPTION_UNLIMITED;
    if (!is_one_of(word, "never unlimited inf infinity none off no") && !time_parse(word, &value))
        return false;
    if (is_interval && value > 0 && value < SHORTEST_INTERVAL_NS)
        return false;
    *ns = is_interval && value == 0 ? OPTION_UNLIMITED : value;
    return true;
}

static bool stats_signal_parse(const char *word, int *number)
{
    if (!is_no(word) && !is_one_of(word, "none never"))
        return signal_parse(word, number);
    *number = 0;
    return true;
}

/* Stores "auto", "a,b" or "^a,b". "verbs;ofi_rxm" is taken as two names, of which the core one matches. */
static bool providers_parse(const char *word, char *list)
{
    static const char separators[] = " ,;", letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_-";
    bool excluding = *word == '^';
    const char *names = word + excluding;
    for (const char *at = names; *at; at++)
        if (!strchr(separators, *at) && !strchr(letters, *at))
            return false;
    names += strspn(names, separators);
    if (!*names)
        return false;

    struct text text = text_over(list, OPTION_LIST_SIZE, ESCAPE_NONE);
    for (const char *before = excluding ? "^" : ""; *names; before = ",") {
        size_t length = strspn(names, letters);
        text_add(&text, "%s%.*s", before, (int)length, names);
        names += length + strspn(names + length, separators);
    }
    if (strcmp(list, "all") == 0)
        text_copy(list, OPTION_LIST_SIZE, "auto");
    return true;
}

/* Stores "off", "stderr" or the path as typed. */
static bool destination_parse(const char *word, struct span span, char *destination)
{
    if (is_no(word) || is_one_of(word, "none never"))
        span = trimmed("off");
    else if (is_yes(word) || strcmp(word, "stderr") == 0)
        span = trimmed("stderr");
    else if (strcmp(word, "stdout") == 0)
        span = trimmed("/dev/stdout");

    if (span.length >= OPTION_PATH_SIZE)
        return false;
    for (size_t i = 0; i < span.length; i++)
        if (span.start[i] == '%' && (++i == span.length || !strchr("hpre%", span.start[i])))
            return false;
    memcpy(destination, span.start, span.length);
    destination[span.length] = '\0';
    return true;
}

bool option_parse(const struct option_row *row, const char *value, struct options *into)
{
    void *field = (char *)into + row->offset;
    struct span span = trimmed(value);
    if (span.length == 0)
        span = trimmed(row->standard);
    char word[OPTION_LIST_SIZE];
    lower(span, word);

    switch (row->kind) {
    case KIND_CHOICE:
        return choice_parse(row, word, field);
    case KIND_SWITCH:
        return switch_parse(word, field);
    case KIND_SIZE:
        return size_parse(word, field);
    case KIND_SIZE_LIMIT:
        return limit_parse(word, size_parse, field);
    case KIND_COUNT_LIMIT:
        return limit_parse(word, count_parse, field);
    case KIND_TIMEOUT:
    case KIND_INTERVAL:
        return period_parse(word, row->kind == KIND_INTERVAL, field);
    case KIND_SIGNAL:
        return stats_signal_parse(word, field);
    case KIND_PROVIDERS:
        return providers_parse(word, field);
    case KIND_DESTINATION:
        return destination_parse(word, span, field);
    }
    return false;
}

static const char *amount_spelling(enum option_kind kind, uint64_t amount, struct words *room)
{
    bool is_time = kind == KIND_TIMEOUT || kind == KIND_INTERVAL;
    if (amount == OPTION_AUTO)
        return "auto";
    if (amount == OPTION_UNLIMITED)
        return is_time ? "never" : "unlimited";
    if (is_time)
        *room = time_setting(amount);
    else
        *room = kind == KIND_COUNT_LIMIT ? count_words(amount) : size_setting(amount);
    return room->s;
}

static const char *spelling(const struct option_row *row, const struct options *from, struct words *room)
{
    const void *field = (const char *)from + row->offset;
    switch (row->kind) {
    case KIND_CHOICE:
        return row->choices[*(const unsigned *)field];
    case KIND_SWITCH:
        return *(const bool *)field ? "yes" : "no";
    case KIND_SIGNAL:
        *room = signal_setting(*(const int *)field);
        return *(const int *)field ? room->s : "none";
    case KIND_PROVIDERS:
    case KIND_DESTINATION:
        return field;
    default:
        return amount_spelling(row->kind, *(const uint64_t *)field, room);
    }
}

void option_show(const struct option_row *row, const struct options *from, struct text *text)
{
    struct words room;
    text_add(text, "%s", spelling(row, from, &room));
}

bool option_equal(const struct option_row *row, const struct options *one, const struct options *other)
{
    struct words room, other_room;
    return strcmp(spelling(row, one, &room), other ? spelling(row, other, &other_room) : row->standard) == 0;
}
