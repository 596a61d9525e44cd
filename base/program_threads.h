/*
 * The count of the program's threads that use fimrc. When the last of them ends, the services are stopped, so
 * that they never keep a process alive.
 *
 * `last_thread_lock` guards the count. It is taken before any other lock, and is held while the services
 * stop. Program context.
 */
#ifndef BASE_PROGRAM_THREADS_H
#define BASE_PROGRAM_THREADS_H

struct thread_exit_handlers {
    void (*each)(void); /* Runs as each counted thread ends. */
    void (*last)(void); /* Runs after that on the last one, before the services stop. */
};

/* Call this from a constructor. It counts the calling thread. */
void program_threads_init(const struct thread_exit_handlers *handlers);
/* Counts the calling thread, unless it is counted already. Call it before starting a service. */
void program_threads_add_self(void);

#endif
