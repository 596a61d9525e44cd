/* `fimrc doctor` checks whether fimrc is safe and useful on this host. */
#ifndef TOOLS_DOCTOR_H
#define TOOLS_DOCTOR_H

/* argv[0] is the subcommand's name. Returns the exit status. */
int command_doctor(int argc, char **argv);

#endif
