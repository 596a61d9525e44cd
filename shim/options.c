#include "shim/options.h"

#include "shim/log.h"
#include "shim/option_table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { QUOTED = 60 }; /* bytes of a name or value that a complaint repeats */

struct options options = {.log = LOG_LEVEL_WARN};

static bool load(const struct option_row *row)
{
    const char *value = getenv(row->name);
    if (!value || option_parse(row, value, &options))
        return true;
    const char *instead = row->cautious ? row->cautious : row->standard;
    option_parse(row, instead, &options);
    log_line(LOG_LEVEL_ERROR, "%s=\"%.*s%s\" is not valid: expected %s; using %s", row->name, QUOTED, value,
             strlen(value) > QUOTED ? "..." : "", row->allowed, instead);
    return false;
}

static bool check_name(const char *entry)
{
    if (strncasecmp(entry, "FIMRC_", strlen("FIMRC_")) != 0)
        return true;
    size_t length = strcspn(entry, "=");
    const char *nearest = option_nearest(entry, length)->name;
    if (length == strlen(nearest) && memcmp(entry, nearest, length) == 0)
        return true;
    log_line(LOG_LEVEL_WARN, "%.*s is not an option and is ignored: did you mean %s?",
             length < QUOTED ? (int)length : QUOTED, entry, nearest);
    return false;
}

unsigned options_load(void)
{
    int saved_errno = errno;
    bool secure = getauxval(AT_SECURE) != 0;
    errno = saved_errno;

    options_reset(&options);
    if (secure) {
        options.mode = MODE_OFF;
        return 0;
    }
    unsigned mistakes = 0;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        mistakes += !load(&option_table[i]);
    for (char **entry = environ; entry && *entry; entry++)
        mistakes += !check_name(*entry);
    return mistakes;
}

bool options_allow_provider(const char *name)
{
    const char *list = options.providers;
    if (!*list || strcmp(list, "auto") == 0)
        return true;
    bool excluding = *list == '^';
    size_t length = strcspn(name, ";");
    for (list += excluding; *list; list += *list == ',') {
        size_t next = strcspn(list, ",");
        if (next == length && strncasecmp(list, name, length) == 0)
            return !excluding;
        list += next;
    }
    return excluding;
}
