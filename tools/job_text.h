/* Writes a job as text, for people. */
#ifndef TOOLS_JOB_TEXT_H
#define TOOLS_JOB_TEXT_H

#include "base/text.h"
#include "tools/job.h"

/* The two parts of the text are written separately, so that the caller can colour them differently. */
void job_figures_text(const struct job *job, struct text *text);
void job_advice_text(const struct job *job, struct text *text);

/* Phrases that the HTML page uses too. */
void process_text(const struct process *process, struct text *text);
void outlier_text(const struct job *job, const struct outlier *outlier, struct text *text);

#endif
