/*
 * Starts the table and the hooks when the program first opens a fabric, and looks after them across a fork.
 * The caller must hold none of our locks, because this module may take the loader's. Program context.
 */
#ifndef SHIM_CORE_RUNTIME_H
#define SHIM_CORE_RUNTIME_H

#include <stdbool.h>
#include <stdint.h>

/* Reads the options, the first time. Returns false if fimrc is to stay out of this process. */
bool runtime_enabled(void);
/* Call it for each new fabric, domain or verbs device. cache_is_started() says whether it worked. */
void runtime_start(void);
/* Call it before a real registration. A forked child that registers gets its own table and report. */
void runtime_resume_after_fork(void);

/* Gives the reaper one more job, which it runs on waking, and which returns when to run it next. */
void runtime_set_chore(uint64_t (*chore)(uint64_t now_ns));

/* Names a function for each of the two above to call. It is called at once if fimrc is in use already. */
void runtime_notify_on_use(void (*listener)(void));

#endif
