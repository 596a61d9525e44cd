/* Writes a job as JSON, which is a merged report with the spread and the outliers added. */
#ifndef TOOLS_JOB_JSON_H
#define TOOLS_JOB_JSON_H

#include "base/text.h"
#include "tools/job.h"

/* The text must have ESCAPE_JSON. */
void job_json(const struct job *job, struct text *text);

#endif
