/*
 * When a process reports. `report_lock` guards the report, and is taken before any other lock but
 * `last_thread_lock`. Nothing here changes errno or can be cancelled. Program context.
 */
#ifndef SHIM_REPORTER_H
#define SHIM_REPORTER_H

/* Call it whenever fimrc is put to use. A forked child writes nothing until then. It may start a service. */
void reporter_start(void);
/* Call it at exit. */
void reporter_finish(void);
/* Writes the final report now, if the program may exit in a way that runs no destructor. */
void reporter_note_last_fabric(void);

#endif
