#include "tests/programs/stale/stale.h"

#include <dlfcn.h>
#include <sys/shm.h>

void *try_register(struct fid_domain *domain, char *start, size_t length, uint64_t access)
{
    struct fid_mr *region;

    return fi_mr_reg(domain, start, length, access, 0, 0, 0, &region, NULL) ? NULL : region;
}

void close_region(void *region)
{
    must_close(region);
}

char *map_at(void *where, size_t length, int flags, int file)
{
    char *got = mmap(where, length, READ_WRITE, flags, file, 0);

    return got == MAP_FAILED ? NULL : got;
}

char *map_anonymous(size_t length)
{
    char *got = map_at(NULL, length, ANONYMOUS, -1);

    EXPECT(got);
    return got;
}

char *used_mapping(void)
{
    return first_use(map_anonymous(SIZE), 0);
}

char *page_above(void *address)
{
    return (char *)address + PAGE - (uintptr_t)address % PAGE;
}

void reuse(char *buffer)
{
    released();
    second_use(buffer, 0);
}

void refill_and_reuse(char *buffer, char *hole, size_t length)
{
    released();
    HOPE(map_into_hole(hole, length));
    second_use(buffer, 0);
}

int memory_file(size_t length)
{
    int file = memfd_create("stale", 0);

    EXPECT(file >= 0 && !ftruncate(file, length));
    return file;
}

char *attach_segment(void *where, int flags)
{
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);

    NEED(segment >= 0);
    char *got = shmat(segment, where, flags);
    shmctl(segment, IPC_RMID, NULL);
    HOPE(got != MAP_FAILED);
    return got;
}

void *open_plugin(int flags)
{
    void *plugin = dlopen("$ORIGIN/../plugins/buffer_owner.so", RTLD_NOW | flags);

    EXPECT(plugin);
    return plugin;
}

void *run_on_stack(void *(*body)(void *), void *argument, size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    EXPECT_OK(pthread_create(&thread, &attributes, body, argument));
    return join_thread(thread);
}
