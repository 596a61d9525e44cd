/* Stands in for a libfimrc.so that ignores free and munmap: it writes the report that such a one would. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((destructor)) static void report(void)
{
    const char *path = getenv("FIMRC_STATS");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (!file)
        return;
    fputs("{\"format\": 1, \"totals\": {\"requests\": 6, \"hits\": 4, \"misses\": 2, \"bypasses\": 0}}",
          file);
    fclose(file);
}
