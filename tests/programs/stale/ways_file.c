/* Ways that make no call on the address itself: the file behind it changes, or it is copied on write. */
#include "tests/programs/stale/stale.h"

#include <fcntl.h>

#define FILE_CHANGES (UNCACHEABLE | TRUNCATES)

static void truncate_file(int file)
{
    EXPECT(!ftruncate(file, 0) && !ftruncate(file, SIZE));
}

static void punch_file(int file)
{
    EXPECT_OK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE));
}

static void remove_through_alias(int file)
{
    EXPECT_OK(madvise(map_at(NULL, SIZE, MAP_SHARED, file), SIZE, MADV_REMOVE));
}

static void change_file(int sharing, void (*change)(int))
{
    int file = memory_file(SIZE);
    char *buffer = first_use(map_at(NULL, SIZE, sharing, file), 0);

    change(file);
    reuse(buffer);
}

/* The child exists before the registration, so the fork gives no hint. It acts when the pipe closes. */
static pid_t fork_waiting_child(int *trigger, void (*act)(int), int file)
{
    int ends[2];
    char byte;

    EXPECT_OK(pipe(ends));
    pid_t child = fork();
    if (!child) {
        close(ends[1]);
        if (!read(ends[0], &byte, 1) && act)
            act(file);
        _exit(0);
    }
    *trigger = ends[1];
    return child;
}

static void change_file_in_child(void (*change)(int))
{
    int file = memory_file(SIZE), trigger;
    pid_t child = fork_waiting_child(&trigger, change, file);
    char *buffer = first_use(map_at(NULL, SIZE, MAP_SHARED, file), 0);

    close(trigger);
    await_child(child);
    reuse(buffer);
}

WAY(file_truncate, FILE_CHANGES)
{
    change_file(MAP_SHARED, truncate_file);
}

WAY(file_private_truncate, FILE_CHANGES)
{
    change_file(MAP_PRIVATE, truncate_file);
}

WAY(file_punch, FILE_CHANGES)
{
    change_file(MAP_SHARED, punch_file);
}

WAY(file_alias_remove, FILE_CHANGES)
{
    change_file(MAP_SHARED, remove_through_alias);
}

WAY(child_truncate, FILE_CHANGES)
{
    change_file_in_child(truncate_file);
}

WAY(child_punch, FILE_CHANGES)
{
    change_file_in_child(punch_file);
}

/* What was learnt of the anonymous mapping must not be believed of the file that replaces its last page. */
WAY(file_over_last_page, FILE_CHANGES)
{
    int file = memory_file(SIZE);
    char *buffer = used_mapping();

    EXPECT(map_at(buffer + SIZE - PAGE, PAGE, MAP_SHARED | MAP_FIXED, file));
    first_use(buffer, 0);
    truncate_file(file);
    reuse(buffer);
}

WAY(file_mapped_by_asm, FILE_CHANGES | AROUND_LIBC | NO_ARRIVAL)
{
    int file = memory_file(SIZE);
    char *buffer = used_mapping();

    EXPECT(RAW(mmap, buffer, SIZE, READ_WRITE, MAP_SHARED | MAP_FIXED, file) == (long)buffer);
    first_use(buffer, 0);
    truncate_file(file);
    reuse(buffer);
}

WAY(fork_after, SAME_PAGES)
{
    int trigger;
    char *buffer = used_mapping();

    fork_waiting_child(&trigger, NULL, -1);
    second_use(buffer, 0);
}

static void send_then_write(char *buffer)
{
    first_use(buffer, NO_FILL | SEND_ONLY);
    EXPECT_OK(mprotect(buffer, SIZE, READ_WRITE));
    second_use(buffer, SEND_ONLY);
}

WAY(cow_zero_pages, SAME_PAGES)
{
    send_then_write(map_anonymous(SIZE));
}

WAY(cow_read_only, UNCACHEABLE | SAME_PAGES | READ_ONLY)
{
    send_then_write(mmap(NULL, SIZE, PROT_READ, ANONYMOUS, -1, 0));
}
