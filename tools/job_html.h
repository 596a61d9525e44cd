/* Writes a job as one HTML page that needs no script and loads nothing. */
#ifndef TOOLS_JOB_HTML_H
#define TOOLS_JOB_HTML_H

#include "base/text.h"
#include "tools/job.h"

/* The text must have ESCAPE_HTML. */
void job_html(const struct job *job, struct text *text);

#endif
