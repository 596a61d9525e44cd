/* What `fimrc run` needs to know about the program that it is given. */
#ifndef TOOLS_PROGRAM_H
#define TOOLS_PROGRAM_H

/*
 * Warns if a preload cannot reach the program. Returns the arguments to run it with, which for Open MPI's
 * launcher also pass fimrc's variables on to other hosts.
 */
char **program_prepare(char **argv);

#endif
