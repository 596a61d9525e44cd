/* When and where a process reports. Program context only. Nothing here changes errno or can be cancelled. */
#ifndef SHIM_REPORT_REPORTER_H
#define SHIM_REPORT_REPORTER_H

/* After options_load(), whenever a fabric or a domain is opened. Starts a thread only if an option needs one.
 */
void reporter_start(void);
/* In a forked child, which writes nothing until reporter_start() is called again. */
void reporter_forked(void);
/* At exit. */
void reporter_finish(void);

#endif
