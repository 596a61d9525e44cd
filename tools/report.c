/* fimrc report: gathers the files and writes the job. */
#include "tools/command.h"
#include "tools/job.h"
#include "tools/lines.h"
#include "tools/reader.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct form {
    void (*write)(const struct job *job, struct text *text);
    enum escape escape;
};

struct gathering {
    struct job *job;
    json_t *seen; /* the set of real paths */
    bool faulty;
};

static int help(void)
{
    say("Usage: fimrc report [--json | --html] [-o FILE] FILE|FOLDER...\n\n"
        "Merges JSON reports, shows the spread and the outliers, and advises. A folder stands for\n"
        "the .json files in it, and - for stdin. A file that cannot be used is named with the\n"
        "cause; the others are merged, and the exit status is 1.\n\n"
        "  --json             for scripts\n"
        "  --html             one self-contained page with charts\n"
        "  -o, --output FILE  write there and not to stdout\n");
    return EXIT_SUCCESS;
}

static bool is_repeat(struct gathering *gathering, const char *path)
{
    char *real = realpath(path, NULL);
    bool repeat = real && json_object_get(gathering->seen, real);
    if (real)
        json_object_set_new_nocheck(gathering->seen, real, json_null());
    free(real);
    return repeat;
}

static void fault(struct gathering *gathering, const char *path, const char *why)
{
    complain("%s %s", path, why);
    gathering->faulty = true;
}

static void add_file(struct gathering *gathering, const char *path, bool in_folder)
{
    static struct report report;
    char reason[512];
    struct text why = text_over(reason, sizeof reason, ESCAPE_NONE);
    struct stat status;
    if (is_repeat(gathering, path))
        return;
    if (in_folder && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        fault(gathering, path, "is not a regular file");
    else if (!report_load(path, &report, &why))
        fault(gathering, path, reason);
    else if (in_folder && report.processes > 1)
        complain("%s is a merged report and is left out, so that no process counts twice", path);
    else
        job_add(gathering->job, &report, path);
}

static int is_report_name(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && dot && strcasecmp(dot, ".json") == 0;
}

static void add_path(struct gathering *gathering, const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_report_name, versionsort);
    if (count < 0) {
        add_file(gathering, path, false);
        return;
    }
    if (count == 0)
        fault(gathering, path,
              "holds no .json file: is FIMRC_STATS this folder, and did the program open a fabric?");
    for (int i = 0; i < count; i++) {
        char *file = joined("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name);
        add_file(gathering, file, true);
        free(file);
        free(entries[i]);
    }
    free(entries);
}

static void print_styled(const char *lines)
{
    for (const char *line = lines; *line;) {
        int length = (int)strcspn(line, "\n") + 1, styled = line == lines ? length - 1 : REPORT_MARGIN;
        set_style(strncmp(line, "  advice", strlen("  advice")) == 0 ? STYLE_WARNING : STYLE_BOLD);
        printf("%.*s", styled, line);
        set_style(STYLE_PLAIN);
        printf("%.*s", length - styled, line + styled);
        line += length;
    }
}

static bool send_stdout_to(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0) {
        complain("cannot write %s: %s", path, strerror(errno));
        return false;
    }
    return true;
}

static bool write_job(struct job *job, struct form form, const char *output)
{
    static char buffer[JOB_OUTPUT_SIZE];
    if (output && !send_stdout_to(output))
        return false;
    job_finish(job);
    lines_add(&job->sum);
    struct text text = text_over(buffer, sizeof buffer, form.escape);
    form.write(job, &text);
    if (form.write == job_text)
        print_styled(buffer);
    else
        fputs(buffer, stdout);
    return true;
}

static int report_on(char **paths, struct form form, const char *output)
{
    struct gathering gathering = {job_new(), must_have(json_object()), false};
    for (; *paths; paths++)
        add_path(&gathering, strcmp(*paths, "-") == 0 ? "/dev/stdin" : *paths);
    bool written = gathering.job->count > 0 && write_job(gathering.job, form, output);
    json_decref(gathering.seen);
    job_free(gathering.job);
    return written && !gathering.faulty ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_report(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, 'J'},
                                          {"html", no_argument, NULL, 'H'},
                                          {"output", required_argument, NULL, 'o'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct form form = {job_text, ESCAPE_TERMINAL};
    const char *output = NULL;
    for (int flag; (flag = getopt_long(argc, argv, ":ho:", flags, NULL)) != -1;) {
        if (flag == 'h')
            return help();
        if (flag == '?' || flag == ':')
            return misuse("report", "%s %s", argv[optind - 1],
                          flag == ':' ? "needs a file" : "is not a flag");
        if (flag == 'o')
            output = optarg;
        else if (form.write != job_text)
            return misuse("report", "give only one of --json and --html");
        else
            form = flag == 'J' ? (struct form){job_json, ESCAPE_JSON} : (struct form){job_html, ESCAPE_HTML};
    }
    if (optind == argc)
        return misuse("report", "no file or folder to report on");
    return report_on(argv + optind, form, output);
}
