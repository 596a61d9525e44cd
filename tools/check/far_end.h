/* Carries the owner's requests to the peer, which runs on this host or behind a channel. */
#ifndef TOOLS_CHECK_FAR_END_H
#define TOOLS_CHECK_FAR_END_H

#include "base/text.h"
#include "tools/check/channel.h"
#include "tools/check/worker.h"

struct far_end {
    const struct settings *settings;
    const struct channel *channel; /* It is NULL if the peer is to run on this host. */
    struct worker peer;
    enum arrival loss; /* It is ARRIVAL_OK until the channel fails. */
};

struct message far_end_ask(struct far_end *far_end, const struct message *request);
/* Stops the peer, and tells the other host how the check has ended. */
void far_end_finish(struct far_end *far_end, int status);
/* Says how the channel was lost. */
void far_end_explain_loss(const struct far_end *far_end, struct text *why);

/* Runs peers for the command on the other host. Returns its exit status, or -1 after adding to `why`. */
int far_end_serve(const struct channel *channel, const struct settings *settings, struct text *why);

#endif
