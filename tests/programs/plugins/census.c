/* Preloaded last, it appends to ./census what each process has at its end: threads, descriptors, handlers. */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>

static int entries(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;

    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

__attribute__((destructor)) static void take_census(void)
{
    FILE *file = fopen("census", "a");
    struct sigaction action;

    fprintf(file, "%s: %d threads, %d descriptors, handlers for", program_invocation_short_name,
            entries("/proc/self/task"), entries("/proc/self/fd"));
    for (int signal = 1; signal < NSIG; signal++)
        if (!sigaction(signal, NULL, &action) && action.sa_handler != SIG_DFL)
            fprintf(file, " %d", signal);
    fputc('\n', file);
    fclose(file);
}
