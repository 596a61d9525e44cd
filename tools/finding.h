/* Prints and counts the findings of `fimrc doctor`. */
#ifndef TOOLS_FINDING_H
#define TOOLS_FINDING_H

/* Only VERDICT_FAIL, which means that fimrc cannot work safely, changes the exit status. */
enum verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_WARN, VERDICT_FAIL };

/* `remedy` says what to do, and is NULL only where there is nothing to do. */
__attribute__((format(printf, 4, 5))) void finding(enum verdict verdict, const char *topic,
                                                   const char *remedy, const char *format, ...);

/* How many findings have had this verdict. */
unsigned findings_with(enum verdict verdict);

#endif
