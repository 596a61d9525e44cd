/* What a report says of one layer of the hooks. This is only a type, and may be used anywhere. */
#ifndef HOOKS_WATCH_STATUS_H
#define HOOKS_WATCH_STATUS_H

#include <stdbool.h>

struct layer_status {
    bool active;
    const char *note; /* A string literal, which may be empty. */
};

#endif
