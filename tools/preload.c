#include "tools/preload.h"

#include "base/compiler.h"
#include "tools/command.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef LIBRARY_FROM_COMMAND
#define LIBRARY_FROM_COMMAND "../lib"
#endif
#define LIBRARY "libfimrc.so"

char *library_find(void)
{
    static const char *const folders[] = {".", LIBRARY_FROM_COMMAND};
    char *command = realpath("/proc/self/exe", NULL);
    char *library = NULL;

    for (size_t i = 0; command && !library && i < COUNT_OF(folders); i++) {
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
    char *longer = joined("%s%s%s", *list, **list ? ":" : "", item);
    free(*list);
    *list = longer;
}

/* LD_PRELOAD splits at spaces and LD_LIBRARY_PATH does not, so a folder with a space is named there. */
static void search_folder_first(const char *library)
{
    const char *before = getenv("LD_LIBRARY_PATH");
    char *path = joined("%.*s", (int)(basename(library) - library - 1), library);
    if (before && *before)
        append(&path, before);
    setenv("LD_LIBRARY_PATH", path, 1);
    free(path);
}

/* LD_PRELOAD becomes `first` and whatever else it held, less any copy of the library. */
static void set_preload(const char *first)
{
    const char *before = getenv("LD_PRELOAD");
    char *list = joined("%s", first);
    char *others = joined("%s", before ? before : "");
    char *rest = others;
    for (const char *other; (other = strsep(&rest, ": "));)
        if (*other && strcmp(basename(other), LIBRARY) != 0)
            append(&list, other);
    setenv("LD_PRELOAD", list, 1);
    free(others);
    free(list);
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

    set_preload(library);
    return true;
}

void library_remove_preload(void)
{
    set_preload("");
}

/* Appends the item to the list in a variable, unless the list already has it. */
static void add_last(const char *variable, const char *separator, const char *item)
{
    const char *value = getenv(variable);
    const char *before = value ? value : "";
    char *padded = joined("%s%s%s", separator, before, separator);
    char *sought = joined("%s%s%s", separator, item, separator);
    char *after = joined("%s%s%s", before, *before ? separator : "", item);

    if (!strstr(padded, sought))
        setenv(variable, after, 1);
    free(after);
    free(sought);
    free(padded);
}

/* Takes a value of FI_PROVIDER_PATH. A leading @ sets an order, and an entry that begins with + is a file. */
static bool names_a_folder(const char *path)
{
    if (*path == '@')
        path++;
    path += strspn(path, ":");
    while (*path == '+') {
        path += strcspn(path, ":");
        path += strspn(path, ":");
    }
    return *path != '\0';
}

/*
 * A folder in FI_PROVIDER_PATH ends libfabric's default search, so ours must not be the first there. But
 * Intel MPI's libfabric searches only the first folder in full, so the file is named too. Older releases take
 * such an entry for a folder that is missing.
 */
void hook_switch_on(const char *library)
{
    const char *path = getenv("FI_PROVIDER_PATH");
    const bool by_default = !path || !*path;
    char *folder = joined("%.*sfimrc-hook", (int)(basename(library) - library), library);
    char *file = joined("+%s/libfimrc-fi.so", folder);

    if (access(folder, X_OK) == 0 && (by_default || names_a_folder(path))) {
        if (by_default) {
            add_last("LD_LIBRARY_PATH", ":", folder);
        } else {
            add_last("FI_PROVIDER_PATH", ":", folder);
            add_last("FI_PROVIDER_PATH", ":", file);
        }
        add_last("FI_HOOK", ";", "fimrc");
    }
    free(file);
    free(folder);
}
