/* `fimrc check` moves real data through the device, without and with fimrc, and compares the two. */
#ifndef TOOLS_CHECK_CHECK_H
#define TOOLS_CHECK_CHECK_H

/* argv[0] is the subcommand's name. Returns the exit status. */
int command_check(int argc, char **argv);

#endif
