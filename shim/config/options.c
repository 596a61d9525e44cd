#include "shim/config/options.h"

#include "base/fork.h"
#include "base/integer.h"
#include "shim/config/log.h"
#include "shim/config/option_value.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <unistd.h>

/* A complaint repeats at most this many bytes of a name or value. */
enum { QUOTED = 60 };

INHERITED struct options options = {.log = LOG_LEVEL_WARN};

/* Returns false after a complaint about a bad value. */
static bool load(const struct option_row *row)
{
    const char *value = getenv(row->name);
    if (!value || option_value_is_empty(value))
        return true;
    if (option_parse(row, value, &options)) {
        options.idle_timeout_is_chosen |= row->offset == offsetof(struct options, idle_timeout_ns);
        return true;
    }
    const char *instead = row->fallback ? row->fallback : row->standard;
    option_parse(row, instead, &options);
    log_line(LOG_LEVEL_ERROR, "%s=\"%.*s%s\" is not valid: expected %s; using %s", row->name, QUOTED, value,
             strlen(value) > QUOTED ? "..." : "", row->allowed, instead);
    return false;
}

/* Takes an entry of the environment. Returns false after a complaint about an unknown FIMRC_* name. */
static bool check_name(const char *entry)
{
    if (strncasecmp(entry, "FIMRC_", strlen("FIMRC_")) != 0)
        return true;
    size_t length = strcspn(entry, "=");
    const char *nearest = option_nearest(entry, length)->name;
    if (length == strlen(nearest) && memcmp(entry, nearest, length) == 0)
        return true;
    log_line(LOG_LEVEL_WARN, "%.*s is not an option and is ignored: did you mean %s?",
             (int)min_u64(length, QUOTED), entry, nearest);
    return false;
}

/* Whether the program is setuid or the like, and so must not trust its environment. */
static bool is_secure_execution(void)
{
    const int saved_errno = errno;
    const bool secure = getauxval(AT_SECURE) != 0;

    errno = saved_errno;
    return secure;
}

unsigned options_load(void)
{
    unsigned mistakes = 0;

    options_reset(&options);
    if (is_secure_execution()) {
        options.mode = MODE_OFF;
        return 0;
    }
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (!load(&option_table[i]))
            mistakes++;
    log_set_level(options.log);
    for (char **entry = environ; entry && *entry; entry++)
        if (!check_name(*entry))
            mistakes++;
    return mistakes;
}

/* The list is separated by commas. Of a stack such as "verbs;ofi_rxm", the first name counts. */
static bool list_has_provider(const char *list, const char *name)
{
    const size_t name_length = strcspn(name, ";");

    while (*list) {
        const size_t item_length = strcspn(list, ",");
        if (item_length == name_length && strncasecmp(list, name, name_length) == 0)
            return true;
        list += item_length;
        if (*list == ',')
            list++;
    }
    return false;
}

bool options_allow_provider(const char *name)
{
    const char *list = options.providers;

    if (!*list || strcmp(list, "auto") == 0)
        return true;
    if (*list == '^')
        return !list_has_provider(list + 1, name);
    return list_has_provider(list, name);
}
