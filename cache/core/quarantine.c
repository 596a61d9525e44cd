#include "cache/core/quarantine.h"

#include "base/reserve.h"
#include "cache/core/lock.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"

/* A ring buffer, oldest first. A forked child frees its copies of the blocks. */
static INHERITED struct range *blocks;
static INHERITED uint64_t head, tail;

bool quarantine_start(void)
{
    blocks = reserve_memory(table.config.capacity * sizeof *blocks);
    return blocks != NULL;
}

void quarantine_add(struct range block)
{
    ASSERT_TABLE_LOCKED();
    /* With no room left the block is leaked, which is better than a peer's write to its next contents. */
    if (tail - head < table.config.capacity)
        blocks[tail++ % table.config.capacity] = block;
}

bool quarantine_is_empty(void)
{
    ASSERT_TABLE_LOCKED();
    return head == tail;
}

/*
 * A held entry does not count, because the program still has that key and knows that it is valid. Nor does
 * one that waits for the program's next close, which has no remote rights.
 */
bool quarantine_waits_for(const struct entry *entry)
{
    const enum entry_state state = entry_state(entry);
    const struct partition *partition = entry_partition(entry);

    return (state == ENTRY_INVALID || state == ENTRY_CLOSING) && partition->closer == CLOSER_ANY_THREAD;
}

static bool awaits_close(struct range block)
{
    struct walk walk;

    FOR_OVERLAPPING (entry, &walk, block)
        if (quarantine_waits_for(entry))
            return true;
    return false;
}

void quarantine_release_ready(void)
{
    while (!quarantine_is_empty()) {
        const struct range block = blocks[head % table.config.capacity];

        if (awaits_close(block))
            return;
        /* Starting again from 0 means that, as a rule, only the first page is ever touched. */
        if (++head == tail)
            head = tail = 0;
        table_unlock();
        table.config.free_block((void *)block.start);
        table_lock();
    }
}
