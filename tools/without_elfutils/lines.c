/* Takes the place of tools/lines.c in a build without elfutils. */
#include "tools/lines.h"

#include "tools/command.h"

void lines_add(struct report *report)
{
    if (report->site_count > 0)
        complain("call sites have no source lines, since this fimrc was built without elfutils");
}
