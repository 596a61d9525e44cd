/* Compiled as C and as C++. Makes each call of fimrc.h in a process that opens no fabric. */
#include <fimrc.h>

#include <stdio.h>

int main(void)
{
    static char buffer[64];
    const int expected = fimrc_loaded() ? 0 : -ENOSYS;
    uint64_t hits = 7;

    errno = EDOM;
    if (fimrc_pin(buffer, sizeof buffer) != expected || fimrc_unpin(buffer, sizeof buffer) != expected ||
        fimrc_exclude(buffer, sizeof buffer) != expected ||
        fimrc_include(buffer, sizeof buffer) != expected ||
        fimrc_invalidate(buffer, sizeof buffer) != expected || fimrc_flush() != expected ||
        fimrc_counter("hits", &hits) != expected || fimrc_dump(1) != expected)
        return 1;
    if (errno != EDOM || dlerror() || hits != (expected ? 7U : 0U))
        return 2;
    puts(fimrc_loaded() ? "loaded" : "absent");
    return 0;
}
