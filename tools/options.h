/* `fimrc options` prints the table of options for a terminal, for the docs or for preload.env. */
#ifndef TOOLS_OPTIONS_H
#define TOOLS_OPTIONS_H

/* argv[0] is the subcommand's name. Returns the exit status. */
int command_options(int argc, char **argv);

#endif
