/* A library with memory of its own, and with a call that RTLD_DEEPBIND binds straight to libc. */
#include <sys/mman.h>

char plugin_buffer[1 << 20];
char plugin_data[1 << 19] = {1};

int plugin_unmap(void *start, size_t length)
{
    return munmap(start, length);
}
