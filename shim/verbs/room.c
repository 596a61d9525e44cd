#include "shim/verbs/room.h"

#include "cache/flush.h"
#include "cache/invalidate.h"
#include "cache/start.h"
#include "shim/core/call.h"

#include <errno.h>

struct attempt attempt_begin(void)
{
    return (struct attempt){.errno_before = errno, .closes_before = cache_closes()};
}

bool attempt_make_room(struct attempt *attempt)
{
    /* A call of our own into the provider is repeated as a whole. */
    if (errno != ENOMEM || attempt->repeated || provider_depth || !cache_is_running() || cache_reentered())
        return false;
    if (cache_bytes_under(EVERYTHING))
        cache_flush_pins();
    attempt->repeated = cache_closes() != attempt->closes_before;
    errno = attempt->repeated ? attempt->errno_before : ENOMEM;
    return attempt->repeated;
}
