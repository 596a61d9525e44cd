#include "tools/check/mailbox.h"

#include "base/clock.h"
#include "base/integer.h"
#include "shim/config/quantity.h"
#include "tools/command.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 500 };

/* Each task's file holds its latest letter. Requests and answers alternate, so none is overwritten unread. */
struct letter {
    uint64_t from, to; /* Each task draws a random number, so that an earlier run's letters are ignored. */
    uint64_t sequence; /* It is 0 for a greeting, which has no message. */
    struct message message;
    uint64_t checksum; /* A letter may be read while it is half written. */
};

static char *outbox, *inbox;
static struct letter sent;
static uint64_t last_received;

static uint64_t checksum(const struct letter *letter)
{
    const uint8_t *bytes = (const uint8_t *)letter;
    uint64_t sum = 1;

    for (size_t i = 0; i < offsetof(struct letter, checksum); i++)
        sum = hash_u64(sum + bytes[i]);
    return sum;
}

/* NFS shows another host's writes only to an open that follows its close, so each access opens anew. */
static int open_box(const char *path, int flags)
{
    const int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat status;

    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid()))
        return fd;
    close(fd);
    errno = EPERM;
    return -1;
}

static bool create_box(const char *path)
{
    const int fd = open_box(path, O_RDWR | O_CREAT);

    return fd >= 0 && close(fd) == 0;
}

static bool post_letter(void)
{
    const int fd = open_box(outbox, O_WRONLY);

    if (fd < 0)
        return false;
    sent.checksum = checksum(&sent);

    const bool written = write(fd, &sent, sizeof sent) == sizeof sent;
    return close(fd) == 0 && written;
}

static bool read_letter(struct letter *letter)
{
    const int fd = open_box(inbox, O_RDONLY);

    if (fd < 0)
        return false;

    const bool whole = read(fd, letter, sizeof *letter) == sizeof *letter;
    close(fd);
    return whole && letter->checksum == checksum(letter);
}

static void send_message(const struct message *message)
{
    sent.sequence++;
    sent.message = *message;
    post_letter();
}

static enum arrival receive_message(struct message *message, uint64_t deadline_ns)
{
    for (struct letter letter; clock_ns() < deadline_ns; usleep(POLL_MICROSECONDS)) {
        if (!read_letter(&letter) || letter.to != sent.from || letter.sequence <= last_received)
            continue;
        last_received = letter.sequence;
        *message = letter.message;
        return message_accept(message);
    }
    return ARRIVAL_TIMED_OUT;
}

/* The other task may not have read the last letter yet, so each task removes the file that it reads. */
static void remove_inbox(void)
{
    unlink(inbox);
}

/* Greets whoever wrote the inbox, until a letter there shows that its writer has seen us. */
static bool await_greeting(uint64_t deadline_ns)
{
    for (struct letter letter; clock_ns() < deadline_ns; usleep(POLL_MICROSECONDS)) {
        if (!read_letter(&letter))
            continue;
        if (letter.from != sent.to) {
            sent.to = letter.from;
            post_letter();
        }
        if (letter.to == sent.from)
            return true;
    }
    return false;
}

const struct channel *mailbox_open(const char *folder, struct task task, uint64_t timeout_ns,
                                   struct text *why)
{
    static const struct channel channel = {send_message, receive_message, remove_inbox};

    outbox = joined("%s/.fimrc-check-%" PRIx64 "-%" PRIu64, folder, task.job, task.rank);
    inbox = joined("%s/.fimrc-check-%" PRIx64 "-%" PRIu64, folder, task.job, 1 - task.rank);

    /* Both tasks create both files, because NFS would remember for a minute that one was missing. */
    const bool posted = getrandom(&sent.from, sizeof sent.from, 0) == sizeof sent.from && create_box(inbox) &&
                        create_box(outbox) && post_letter();
    if (!posted)
        text_add(why, "cannot write in the folder \"%s\": %s. ", folder, strerror(errno));
    else if (await_greeting(clock_ns() + timeout_ns))
        return &channel;
    else
        text_add(why, "the other task did not appear in the folder \"%s\" within %s. ", folder,
                 time_words(timeout_ns).s);
    text_add(why, "Name one that both tasks share with --folder, or give rank 0's address with --listen");
    unlink(inbox);
    unlink(outbox);
    return NULL;
}
