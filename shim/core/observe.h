/*
 * The path of FIMRC_MODE=observe. It makes each call as the program gave it, and then plays the call through
 * the table with a front end that registers nothing, to count what caching would have done.
 *
 * `holds_lock` guards the record of which entries each real handle would have held. Its holder takes no other
 * lock. Program context.
 */
#ifndef SHIM_CORE_OBSERVE_H
#define SHIM_CORE_OBSERVE_H

#include "shim/core/call.h"

extern HIDDEN const struct path observing_path;

/*
 * For the close of a real handle. It puts one of the references that go with it, if there are any, and
 * returns whether that reference came from a hit. If so, time the real close and give that to
 * observe_count_close().
 */
bool observe_release(const void *handle);
void observe_count_close(uint64_t began_ns);

#endif
