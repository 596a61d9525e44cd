/* Measures what the owner pays to register a buffer and close the region again. */
#ifndef TOOLS_CHECK_TIMING_H
#define TOOLS_CHECK_TIMING_H

#include "tools/check/message.h"

/* Returns an answer with the median times for a new buffer and for one that was registered before. */
struct message timing_measure(size_t size);

#endif
