#include "shim/destination.h"

#include "base/fork.h"
#include "shim/config/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_ATTEMPTS = 1000, PATH_SHOWN = 160 };

static INHERITED struct {
    char wanted[PATH_MAX], taken[PATH_MAX], draft[PATH_MAX];
    char mark[REPORT_NAME_SIZE]; /* host and pid, which set this process's files apart */
    struct stat written;         /* the file at `taken`, once there is one */
    bool too_long, complained;
} file;

/* A name from outside must stay within its own part of the path. */
static void add_name(struct text *path, const char *name)
{
    for (; *name; name++)
        text_add(path, "%c", *name == '/' || (unsigned char)*name < ' ' ? '_' : *name);
}

static void add_placeholder(struct text *path, char letter, const struct report *report)
{
    switch (letter) {
    case 'h':
        add_name(path, report->host);
        break;
    case 'e':
        add_name(path, report->program);
        break;
    case 'p':
        text_add(path, "%" PRIu64, report->pid);
        break;
    case 'r':
        text_add(path, "%" PRIu64, report->rank == NO_RANK ? 0 : report->rank);
        break;
    default:
        text_add(path, "%c", letter);
    }
}

/* The option's parser has seen to it that each % is followed by a letter that is known. */
static void expand(struct text *path, const char *pattern, const struct report *report)
{
    for (; *pattern; pattern++) {
        if (*pattern == '%')
            add_placeholder(path, *++pattern, report);
        else
            text_add(path, "%c", *pattern);
    }
}

void destination_choose(const char *pattern, const struct report *report)
{
    memset(&file, 0, sizeof file);
    struct text mark = text_over(file.mark, sizeof file.mark, ESCAPE_NONE);
    expand(&mark, "%h-%p", report);

    struct text path = text_over(file.wanted, sizeof file.wanted, ESCAPE_NONE);
    const char *home = getenv("HOME");
    if (home && strncmp(pattern, "~/", 2) == 0) {
        text_add(&path, "%s", home);
        pattern++;
    } else if (*pattern != '/' && getcwd(file.draft, sizeof file.draft)) {
        text_add(&path, "%s/", file.draft);
    }
    expand(&path, pattern, report);

    struct stat status;
    if (path.length && file.wanted[path.length - 1] == '/') {
        mkdir(file.wanted, 0777); /* A failure shows when the report is written. */
        expand(&path, "%e-%h-%p.json", report);
    } else if (stat(file.wanted, &status) == 0 && S_ISDIR(status.st_mode)) {
        expand(&path, "/%e-%h-%p.json", report);
    }
    file.too_long = path.overflowed;
}

bool destination_wants_json(void)
{
    const char *dot = strrchr(file.wanted, '.');
    return dot && strcasecmp(dot, ".json") == 0;
}

static bool same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* A device, a pipe, or a name for an open descriptor: renaming over these would destroy them. */
static bool is_stream(const char *path)
{
    struct stat status;
    return strstr(path, "/dev/std") == path || strstr(path, "/dev/fd/") == path ||
           strstr(path, "/proc/") == path || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

static int write_stream(const struct text *text)
{
    /* Opening it anew would give a second file offset, and the program's own output would overwrite ours. */
    if (strcmp(file.wanted, "/dev/stdout") == 0)
        return write_quietly(STDOUT_FILENO, text->data, text->length);
    if (strcmp(file.wanted, "/dev/stderr") == 0)
        return write_quietly(STDERR_FILENO, text->data, text->length);

    int fd = open(file.wanted, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = write_quietly(fd, text->data, text->length);
    close(fd);
    return result;
}

/* Hidden, so that `fimrc report` on the folder passes it by. */
static int open_draft(void)
{
    const char *slash = strrchr(file.wanted, '/');
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        struct text path = text_over(file.draft, sizeof file.draft, ESCAPE_NONE);
        text_add(&path, "%.*s.fimrc-%s-%d", slash ? (int)(slash + 1 - file.wanted) : 0, file.wanted,
                 file.mark, attempt);
        if (path.overflowed)
            return -ENAMETOOLONG;
        int fd = open(file.draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0 || errno != EEXIST)
            return fd >= 0 ? fd : -errno;
    }
    return -EEXIST;
}

/* An empty file, as mktemp leaves, is nobody's report. The lock picks one of several who find it so. */
static int replace_if_empty(void)
{
    struct stat opened, named;
    int fd = open(file.taken, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -EEXIST;
    bool replaced = fstat(fd, &opened) == 0 && opened.st_size == 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 &&
                    lstat(file.taken, &named) == 0 && same_file(&opened, &named) &&
                    rename(file.draft, file.taken) == 0;
    close(fd);
    return replaced ? 0 : -EEXIST;
}

/* NFS and Lustre have links but no RENAME_NOREPLACE; some other file systems have it the other way round. */
static int take_name(void)
{
    if (link(file.draft, file.taken) == 0) {
        unlink(file.draft);
        return 0;
    }
    if (errno != EEXIST && renameat2(AT_FDCWD, file.draft, AT_FDCWD, file.taken, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EEXIST ? replace_if_empty() : -errno;
}

/* Tries out.json, then out.HOST-PID.json, out.HOST-PID-2.json and so on. */
static int take_free_name(void)
{
    const char *dot = strrchr(file.wanted, '.');
    if (!dot || strchr(dot, '/'))
        dot = strchr(file.wanted, '\0');
    int result = -EEXIST;
    for (int attempt = 0; attempt < NAME_ATTEMPTS && result == -EEXIST; attempt++) {
        struct text path = text_over(file.taken, sizeof file.taken, ESCAPE_NONE);
        text_add(&path, "%.*s", (int)(dot - file.wanted), file.wanted);
        if (attempt > 0)
            text_add(&path, ".%s", file.mark);
        if (attempt > 1)
            text_add(&path, "-%d", attempt);
        text_add(&path, "%s", dot);
        result = path.overflowed ? -ENAMETOOLONG : take_name();
    }
    if (result == 0 && strcmp(file.taken, file.wanted) != 0)
        log_line(LOG_LEVEL_WARN, "%.*s exists already, so this report is %s", PATH_SHOWN, file.wanted,
                 basename(file.taken));
    return result;
}

/* The size and time tell our file from another that was given its inode after ours was removed. */
static bool still_ours(void)
{
    struct stat now;
    return file.written.st_size && lstat(file.taken, &now) == 0 && same_file(&now, &file.written) &&
           now.st_size == file.written.st_size && now.st_mtim.tv_sec == file.written.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == file.written.st_mtim.tv_nsec;
}

static int publish_draft(void)
{
    if (!still_ours())
        return take_free_name();
    return rename(file.draft, file.taken) == 0 ? 0 : -errno;
}

static int write_file(const struct text *text)
{
    int fd = open_draft();
    if (fd < 0)
        return fd;
    int result = write_quietly(fd, text->data, text->length);
    if (close(fd) != 0 && result == 0)
        result = -errno;
    if (result == 0)
        result = publish_draft();
    if (result != 0)
        unlink(file.draft);
    else if (lstat(file.taken, &file.written) != 0)
        file.written.st_size = 0;
    return result;
}

void destination_write(const struct text *text)
{
    int result = -ENAMETOOLONG;
    if (!file.too_long)
        result = is_stream(file.wanted) ? write_stream(text) : write_file(text);
    if (result != 0 && !file.complained)
        log_line(LOG_LEVEL_ERROR, "cannot write the report to %.*s: %s", PATH_SHOWN, file.wanted,
                 error_words(-result));
    file.complained = result != 0;
}
