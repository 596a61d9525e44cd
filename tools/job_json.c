#include "tools/job_json.h"

#include "shim/report/as_json.h"

#include <inttypes.h>

void job_json(const struct job *job, struct text *text)
{
    text_add(text, "{\n");
    report_json_members(&job->sum, text);
    text_add(text, ",\n  \"spread\": {");
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        text_add(text,
                 "%s\n    \"%s\": {\"least\": %" PRIu64 ", \"median\": %" PRIu64 ", \"most\": %" PRIu64 "}",
                 i ? "," : "", measure_table[i].key, job->spreads[i].least, job->spreads[i].median,
                 job->spreads[i].most);
    text_add(text, "\n  },\n  \"outliers_found\": %zu,\n  \"outliers\": [", job->outliers_found);
    for (size_t i = 0; i < job->outliers_shown; i++) {
        const struct process *process = job->outliers[i].process;
        enum measure measure = job->outliers[i].measure;
        text_add(text, "%s\n    {\"file\": \"%s\", \"host\": \"%s\", \"pid\": %" PRIu64 ", \"rank\": %s, ",
                 i ? "," : "", process->file, process->host, process->pid,
                 process->rank == NO_RANK ? "null" : count_words(process->rank).s);
        text_add(text, "\"measure\": \"%s\", \"value\": %" PRIu64 "}", measure_table[measure].key,
                 process->measures[measure]);
    }
    text_add(text, "\n  ]\n}\n");
}
