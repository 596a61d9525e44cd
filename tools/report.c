#include "tools/report.h"

#include "shim/report/as_text.h"
#include "tools/command.h"
#include "tools/job_html.h"
#include "tools/job_json.h"
#include "tools/job_text.h"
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

enum form { FORM_TEXT, FORM_JSON, FORM_HTML };

/* The files that have been read so far. */
struct inputs {
    struct job *job;
    json_t *seen; /* The set of their real paths. */
    bool faulty;  /* Some file could not be used. */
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

static bool is_repeat(struct inputs *inputs, const char *path)
{
    char *real = realpath(path, NULL);
    bool repeat = real && json_object_get(inputs->seen, real);
    if (real)
        json_object_set_new_nocheck(inputs->seen, real, json_null());
    free(real);
    return repeat;
}

static void fault(struct inputs *inputs, const char *path, const char *why)
{
    complain("%s %s", path, why);
    inputs->faulty = true;
}

static void add_file(struct inputs *inputs, const char *path, bool in_folder)
{
    static struct report report;
    char reason[512];
    struct text why = text_over(reason, sizeof reason, ESCAPE_NONE);
    struct stat status;
    if (is_repeat(inputs, path))
        return;
    if (in_folder && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        fault(inputs, path, "is not a regular file");
    else if (!report_load(path, &report, &why))
        fault(inputs, path, reason);
    else if (in_folder && report.processes > 1)
        complain("%s is a merged report and is left out, so that no process counts twice", path);
    else
        job_add(inputs->job, &report, path);
}

static int is_report_name(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && dot && strcasecmp(dot, ".json") == 0;
}

static void add_path(struct inputs *inputs, const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_report_name, versionsort);
    if (count < 0) {
        add_file(inputs, path, false);
        return;
    }
    if (count == 0)
        fault(inputs, path,
              "holds no .json file: is FIMRC_STATS this folder, and did the program open a fabric?");

    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        char *file = joined("%s%s%s", path, separator, entries[i]->d_name);
        add_file(inputs, file, true);
        free(file);
        free(entries[i]);
    }
    free(entries);
}

/* The result is valid until the next call. */
static const char *render(const struct job *job, void (*writer)(const struct job *, struct text *),
                          enum escape escape)
{
    static char buffer[JOB_OUTPUT_SIZE];
    struct text text = text_over(buffer, sizeof buffer, escape);

    writer(job, &text);
    return buffer;
}

/* Prints one line, with its first `styled` bytes in the style. Returns the next line. */
static const char *print_line(const char *line, int styled, enum style style)
{
    const int length = (int)strcspn(line, "\n") + 1;

    set_style(style);
    printf("%.*s", styled, line);
    set_style(STYLE_PLAIN);
    printf("%.*s", length - styled, line + styled);
    return line + length;
}

/* The title and the labels are bold, and the label of advice stands out in colour. */
static void print_text(const struct job *job)
{
    const char *line = render(job, job_figures_text, ESCAPE_TERMINAL);
    const int title_length = (int)strcspn(line, "\n");

    line = print_line(line, title_length, STYLE_BOLD);
    while (*line)
        line = print_line(line, REPORT_MARGIN, STYLE_BOLD);

    line = render(job, job_advice_text, ESCAPE_TERMINAL);
    while (*line)
        line = print_line(line, REPORT_MARGIN, STYLE_WARNING);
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

static bool write_job(struct job *job, enum form form, const char *output)
{
    if (output && !send_stdout_to(output))
        return false;
    job_finish(job);
    lines_add(&job->sum);
    if (form == FORM_JSON)
        fputs(render(job, job_json, ESCAPE_JSON), stdout);
    else if (form == FORM_HTML)
        fputs(render(job, job_html, ESCAPE_HTML), stdout);
    else
        print_text(job);
    return true;
}

static int report_on(char **paths, enum form form, const char *output)
{
    struct inputs inputs = {job_new(), must_have(json_object()), false};
    for (; *paths; paths++)
        add_path(&inputs, strcmp(*paths, "-") == 0 ? "/dev/stdin" : *paths);
    bool written = inputs.job->count > 0 && write_job(inputs.job, form, output);
    json_decref(inputs.seen);
    job_free(inputs.job);
    return written && !inputs.faulty ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_report(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, 'J'},
                                          {"html", no_argument, NULL, 'H'},
                                          {"output", required_argument, NULL, 'o'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    enum form form = FORM_TEXT;
    const char *output = NULL;
    for (int flag; (flag = getopt_long(argc, argv, ":ho:", flags, NULL)) != -1;) {
        if (flag == 'h')
            return help();
        if (flag == '?')
            return misuse("report", "%s is not a flag", argv[optind - 1]);
        if (flag == ':')
            return misuse("report", "%s needs a file", argv[optind - 1]);
        if (flag == 'o')
            output = optarg;
        else if (form != FORM_TEXT)
            return misuse("report", "give only one of --json and --html");
        else
            form = flag == 'J' ? FORM_JSON : FORM_HTML;
    }
    if (optind == argc)
        return misuse("report", "no file or folder to report on");
    return report_on(argv + optind, form, output);
}
