#include "shim/config/option_value.h"

#include "shim/config/quantity.h"

#include <string.h>

enum { SHORTEST_INTERVAL_NS = 10000000 };

struct span {
    const char *start;
    size_t length;
};

/* The list is separated by spaces. */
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

/*
 * The length in bytes of the space character at this place, or 0. Besides ASCII space, that includes the
 * no-break space that comes with text pasted from a web page.
 */
static size_t space_length(const char *at, size_t available)
{
    if (available >= 2 && at[0] == '\xc2' && at[1] == '\xa0')
        return 2;
    if (available >= 1 && (*at == ' ' || (*at >= '\t' && *at <= '\r')))
        return 1;
    return 0;
}

static bool is_quoted(struct span span)
{
    if (span.length < 2)
        return false;

    const char first = span.start[0];
    const char last = span.start[span.length - 1];
    return first == last && (first == '"' || first == '\'');
}

static struct span without_space(struct span span)
{
    for (size_t step; (step = space_length(span.start, span.length)); span.length -= step)
        span.start += step;
    while (span.length) {
        if (span.length >= 2 && space_length(span.start + span.length - 2, 2) == 2)
            span.length -= 2;
        else if (space_length(span.start + span.length - 1, 1))
            span.length--;
        else
            break;
    }
    return span;
}

/* Removes space and quotes, since the env files of Docker and of job schedulers pass quotes on as typed. */
static struct span trimmed(const char *value)
{
    struct span span = without_space((struct span){value, strlen(value)});
    while (is_quoted(span))
        span = without_space((struct span){span.start + 1, span.length - 2});
    return span;
}

/* Also makes each space character a plain one. A value that is too long becomes empty, which is refused. */
static void to_lower_case(struct span span, char word[OPTION_LIST_SIZE])
{
    size_t length = 0;

    word[0] = '\0';
    if (span.length >= OPTION_LIST_SIZE)
        return;
    for (size_t at = 0; at < span.length;) {
        const size_t space = space_length(span.start + at, span.length - at);
        if (space) {
            word[length++] = ' ';
            at += space;
            continue;
        }

        char character = span.start[at++];
        if (character >= 'A' && character <= 'Z')
            character = (char)(character - 'A' + 'a');
        word[length++] = character;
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
    if (is_interval && value == 0)
        value = OPTION_UNLIMITED;
    *ns = value;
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
    const bool excluding = *word == '^';
    const char *names = excluding ? word + 1 : word;
    for (const char *at = names; *at; at++)
        if (!strchr(separators, *at) && !strchr(letters, *at))
            return false;
    names += strspn(names, separators);
    if (!*names)
        return false;

    struct text text = text_over(list, OPTION_LIST_SIZE, ESCAPE_NONE);
    if (excluding)
        text_add(&text, "^");
    for (const char *before = ""; *names; before = ",") {
        size_t length = strspn(names, letters);
        text_add(&text, "%s%.*s", before, (int)length, names);
        names += length;
        names += strspn(names, separators);
    }
    if (strcmp(list, "all") == 0)
        text_copy(list, OPTION_LIST_SIZE, "auto");
    return true;
}

static bool has_only_known_placeholders(struct span path)
{
    for (size_t i = 0; i < path.length; i++) {
        if (path.start[i] != '%')
            continue;
        i++;
        if (i == path.length || !strchr("hpre%", path.start[i]))
            return false;
    }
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

    if (span.length >= OPTION_PATH_SIZE || !has_only_known_placeholders(span))
        return false;
    memcpy(destination, span.start, span.length);
    destination[span.length] = '\0';
    return true;
}

bool option_value_is_empty(const char *value)
{
    return trimmed(value).length == 0;
}

bool option_parse(const struct option_row *row, const char *value, struct options *into)
{
    void *field = (char *)into + row->offset;
    const struct span span = trimmed(option_value_is_empty(value) ? row->standard : value);
    char word[OPTION_LIST_SIZE];
    to_lower_case(span, word);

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

void options_reset(struct options *into)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        option_parse(&option_table[i], "", into);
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
    else if (kind == KIND_COUNT_LIMIT)
        *room = count_words(amount);
    else
        *room = size_setting(amount);
    return room->s;
}

/* The result may point into `room` or into `from`. */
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
    return strcmp(spelling(row, one, &room), spelling(row, other, &other_room)) == 0;
}

bool option_is_default(const struct option_row *row, const struct options *from)
{
    struct words room;
    return strcmp(spelling(row, from, &room), row->standard) == 0;
}
