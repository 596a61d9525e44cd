/*
 * What the processes of `fimrc check` say to each other, and how a message crosses a stream socket.
 *
 *     owner  <-->  the command  <-->  (the command on the other host)  <-->  peer
 *
 * The owner is the process under test, and runs without fimrc or with it. The peer never has fimrc, and moves
 * data on the owner's behalf. Every request gets one answer. The data itself goes through libfabric alone.
 */
#ifndef TOOLS_CHECK_MESSAGE_H
#define TOOLS_CHECK_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NAME_BYTES = 64, TEXT_BYTES = 256, ENDPOINT_NAME_BYTES = 256 };

enum request {
    REQUEST_NONE,    /* The message is an answer. */
    REQUEST_OPEN,    /* To the owner: open an endpoint, and meet a peer. */
    REQUEST_RUN,     /* To the owner: run the case `number`. */
    REQUEST_MEET,    /* To a new peer: open an endpoint on `provider`, and take note of the owner's. */
    REQUEST_FILL,    /* To the peer: put the pattern in your buffer. */
    REQUEST_COMPARE, /* To the peer: is the pattern in your buffer? */
    REQUEST_READ,    /* To the peer: read from the target. Did the pattern arrive? */
    REQUEST_WRITE,   /* To the peer: write the pattern to the target. */
    REQUEST_FINISH,  /* To the other host: the check has ended with the exit status `number`. */
};

enum outcome {
    OUTCOME_NOT_RUN,
    OUTCOME_RIGHT,
    OUTCOME_WRONG,  /* Every call worked, but the result is not what a program relies on. */
    OUTCOME_BROKEN, /* A call failed, or a process crashed or hung. */
    OUTCOME_MOOT,   /* The case does not arise on this provider. */
};

/* A region as its peer addresses it. */
struct target {
    uint64_t address, key;
};

/* It has no padding, and the same layout on x86-64 and aarch64. */
struct message {
    char protocol[16];
    uint32_t request; /* An enum request. */
    uint32_t outcome; /* An enum outcome, in an answer. */
    uint32_t number;
    uint32_t late; /* Nonzero if the target's key should be dead, so that a failed transfer is no error. */
    uint64_t pattern;
    struct target target;
    uint64_t libfabric_version;
    uint64_t requests, hits;      /* What fimrc counted during a case. */
    uint64_t first_ns, repeat_ns; /* The time to register and close a new buffer, and one used before. */
    uint8_t endpoint_name[ENDPOINT_NAME_BYTES];
    char provider[NAME_BYTES], domain[NAME_BYTES], host[NAME_BYTES];
    char text[TEXT_BYTES]; /* The outcome in words. */
};

struct message message_request(enum request request);
__attribute__((format(printf, 2, 3))) struct message message_answer(enum outcome outcome, const char *format,
                                                                    ...);

enum arrival { ARRIVAL_OK, ARRIVAL_TIMED_OUT, ARRIVAL_CLOSED, ARRIVAL_FOREIGN };

/* Checks a message from outside this process, and terminates its strings. */
enum arrival message_accept(struct message *message);

/* Each deadline is a time of clock_ns(), or NEVER. This returns false if the deadline came first. */
bool socket_await(int fd, short events, uint64_t deadline_ns);
/* A failure is not reported here, since it shows when the answer is awaited. */
void message_send(int fd, const struct message *message);
enum arrival message_receive(int fd, struct message *message, uint64_t deadline_ns);

#endif
