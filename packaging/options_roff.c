/* Prints the table of options for the manual. */
#include "shim/config/option_table.h"

#include <stdio.h>

int main(void)
{
    for (const struct option_row *row = option_table; row < option_table + OPTION_COUNT; row++)
        printf(".TP\n.BR %s \" (default %s)\"\nTakes %s.\n%s\n", row->name, row->standard, row->allowed,
               row->meaning);
    return fflush(stdout) != 0;
}
