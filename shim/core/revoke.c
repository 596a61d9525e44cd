#include "shim/core/revoke.h"

#include "base/fork.h"
#include "cache/revoke.h"
#include "cache/subscriptions.h"

#include <errno.h>
#include <pthread.h>

static INHERITED atomic_bool trouble_seen;

void revoke_on_trouble(const struct domain *domain, enum cause cause)
{
    const int saved_errno = errno;
    int cancellation;

    trouble_seen = true;
    subscriptions_forbid_parking();
    if (!cache_is_started() || cache_reentered())
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    cache_revoke(domain, cause);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved_errno;
}

bool trouble_ever_seen(void)
{
    return trouble_seen;
}
