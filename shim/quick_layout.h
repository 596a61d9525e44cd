/* What quick_x86_64.S knows of the C types. quick.c checks each number. */
#ifndef SHIM_QUICK_LAYOUT_H
#define SHIM_QUICK_LAYOUT_H

#define Q_ENTRY_START 0
#define Q_ENTRY_END 8
#define Q_ENTRY_KEY 16
#define Q_ENTRY_HANDLE 24
#define Q_ENTRY_TAG 32
#define Q_ENTRY_KIND 40
#define Q_ENTRY_COUNTER 42
#define Q_ENTRY_GATE 44
#define Q_ENTRY_USE 47
#define Q_HOLDER_ID 0
#define Q_HOLDER_HITS 1024
#define Q_HOLDER_COUNT 100352
#define Q_HOLDER_WHEN_IDLE 100356
#define Q_LAYOUT_ENTRIES 0
#define Q_LAYOUT_HINTS 8
#define Q_LAYOUT_HINT_SHIFT 16
#define Q_EPHEMERAL_SERVING 0
#define Q_DOMAIN_MR 32
#define Q_FID_CONTEXT 8
#define Q_BASE_KIND_BEFORE_OPS 16

#define Q_PLAIN_ACCESS 0x3f00
#define Q_SERVING 1
#define Q_PROBING 1
#define Q_LEASE 2
#define Q_GATE_ANYONE 0xffff
#define Q_USE_FRESH 0xc8
#define Q_HINT_INDEX_MASK 0x3fffff
#define Q_HINT_HANDLE_SHIFT 16
#define Q_HINT_BY_START 0x5a79e3779b97f4a7
#define Q_HINT_BY_REST 0x4f1bbcdcbfa53e0b

#endif
