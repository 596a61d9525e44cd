/* `fimrc report` reads saved reports, merges them into a job and writes that as text, JSON or HTML. */
#ifndef TOOLS_REPORT_H
#define TOOLS_REPORT_H

/* argv[0] is the subcommand's name. Returns the exit status. */
int command_report(int argc, char **argv);

#endif
