#include "shim/verbs/room.h"

#include "cache/flush.h"
#include "cache/insert.h"
#include "cache/invalidate.h"
#include "cache/start.h"
#include "shim/core/call.h"

#include <errno.h>

struct attempt attempt_begin(void)
{
    return (struct attempt){.errno_before = errno, .closes_before = cache_closes()};
}

/* A call of our own into the provider is repeated as a whole, so a failure within it is left alone. */
static bool may_have_caused_failure(const struct attempt *attempt)
{
    if (errno != ENOMEM || provider_depth || !cache_is_running() || cache_reentered())
        return false;
    return cache_may_pin(EVERYTHING) || cache_closes() != attempt->closes_before;
}

bool attempt_again(struct attempt *attempt, bool succeeded)
{
    if (attempt->repeated) {
        cache_allow_pins();
        return false;
    }
    if (succeeded || !may_have_caused_failure(attempt))
        return false;
    attempt->repeated = true;
    cache_hold_off_pins();
    cache_flush_pins();
    errno = attempt->errno_before;
    return true;
}
