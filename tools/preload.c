#include "tools/preload.h"

#include "tools/command.h"

#include <stdlib.h>
#include <string.h>

#ifndef LIBRARY_FROM_COMMAND
#define LIBRARY_FROM_COMMAND "../lib"
#endif
#define LIBRARY "libfimrc.so"

char *library_find(void)
{
    static const char *const folders[] = {".", LIBRARY_FROM_COMMAND};
    char *command = realpath("/proc/self/exe", NULL), *library = NULL;
    for (size_t i = 0; command && !library && i < sizeof folders / sizeof *folders; i++) {
        char *path = joined("%.*s%s/" LIBRARY, (int)(basename(command) - command), command, folders[i]);
        library = realpath(path, NULL);
        free(path);
    }
    free(command);
    return library;
}

const char *library_missing(void)
{
    return "cannot find " LIBRARY " beside the fimrc command or in " LIBRARY_FROM_COMMAND " from it";
}

static void append(char **list, const char *item)
{
    char *longer = joined("%s:%s", *list, item);
    free(*list);
    *list = longer;
}

/* LD_PRELOAD splits at spaces, but LD_LIBRARY_PATH does not. */
static void search_folder_first(const char *library)
{
    const char *before = getenv("LD_LIBRARY_PATH");
    char *path = joined("%.*s", (int)(basename(library) - library - 1), library);
    if (before && *before)
        append(&path, before);
    setenv("LD_LIBRARY_PATH", path, 1);
    free(path);
}

bool library_preload(const char *library)
{
    if (strchr(library, ':')) {
        complain("the loader cannot preload %s, since its path has a colon: move it", library);
        return false;
    }
    if (strchr(library, ' ')) {
        search_folder_first(library);
        library = basename(library);
    }

    const char *before = getenv("LD_PRELOAD");
    char *list = joined("%s", library), *others = joined("%s", before ? before : ""), *rest = others;
    for (const char *other; (other = strsep(&rest, ": "));)
        if (*other && strcmp(basename(other), LIBRARY) != 0)
            append(&list, other);
    setenv("LD_PRELOAD", list, 1);
    free(others);
    free(list);
    return true;
}
