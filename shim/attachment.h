/*
 * Lets the user know whether fimrc attached to the process, which it does when it first sees a fabric or a
 * protection domain. This module takes only the loader's lock. Program context.
 */
#ifndef SHIM_ATTACHMENT_H
#define SHIM_ATTACHMENT_H

/* Call this when the library is loaded. */
void attachment_init(void);
/* Call this whenever fimrc is used. The first call tells `fimrc run --require`. */
void attachment_note(void);
/* Call this at exit. If a report was asked for and a fabric may have gone unseen, it says so. */
void attachment_explain_absence(void);

#endif
