/* How the owner moves data to and from its peer, and learns whether the right data arrived. */
#ifndef TOOLS_CHECK_MOVES_H
#define TOOLS_CHECK_MOVES_H

#include "tools/check/message.h"

enum direction { OWNER_WRITES, OWNER_READS, PEER_READS, PEER_WRITES };

/* Has a new peer started for the open endpoint. Returns the peer's description of itself. */
struct message moves_meet_peer(void);

/* Registers the buffer, moves a new pattern, and closes the region. Returns whether the pattern arrived. */
bool move(void *buffer, enum direction direction);
/*
 * Registers the buffer for the peer, gives up with a cancel, and closes the region. Only then does the peer
 * use the key. Returns whether that still reached the buffer.
 */
bool move_late(void *buffer, enum direction direction);

#endif
