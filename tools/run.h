/* `fimrc run` runs a program under the library. Every option is a flag: FIMRC_MAX_BYTES is --max-bytes. */
#ifndef TOOLS_RUN_H
#define TOOLS_RUN_H

/* argv[0] is the subcommand's name. Returns the exit status. */
int command_run(int argc, char **argv);

#endif
