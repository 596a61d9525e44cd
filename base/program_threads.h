/*
 * The counts of the program's threads and of its open fabrics. A thread is counted if it uses fimrc, or if
 * the hook on pthread_create sees it start. When the last of those threads ends, the services are stopped, so
 * that they never keep a process alive. They are also stopped when the last fabric closes, so that a program
 * which had one thread before has one again.
 *
 * `last_thread_lock` guards the counts. It is taken before any other lock, and is held while the services
 * stop. Program context.
 */
#ifndef BASE_PROGRAM_THREADS_H
#define BASE_PROGRAM_THREADS_H

#include <stdbool.h>

struct thread_exit_handlers {
    /* Runs as each counted thread ends. */
    void (*each)(void);
    /* Runs after that on the last one, and whenever else the services are about to stop. */
    void (*last)(void);
    /* Runs once the last fabric has closed and the services have stopped. */
    void (*last_fabric)(void);
};

/* Call this from a constructor. It counts the calling thread. */
void program_threads_init(const struct thread_exit_handlers *handlers);
/* Counts the calling thread, unless it is counted already. Call it before starting a service. */
void program_threads_add_self(void);
/* The same for a caller that holds a provider's lock, for which the lock's holder may be waiting. */
bool program_threads_try_add_self(void);

/* For that hook. They take the lock only for the last thread. */
void program_threads_note_start(void);
void program_threads_note_end(void);

/* A libibverbs protection domain that fimrc serves counts as a fabric. */
void program_threads_add_fabric(void);
void program_threads_remove_fabric(void);
/* Stops the services as the end of the last thread would. */
void program_threads_stop_services(void);

#endif
