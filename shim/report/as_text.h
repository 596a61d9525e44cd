/*
 * Writes a report as text, for people. Each line has a label, and beside it items that wrap.
 *
 * This module owns no state, takes no lock and allocates nothing. It may be called anywhere.
 */
#ifndef SHIM_REPORT_AS_TEXT_H
#define SHIM_REPORT_AS_TEXT_H

#include "base/text.h"
#include "shim/report/report.h"

/* The width of the column of labels. */
enum { REPORT_MARGIN = 13 };

/* Writes the figures and then the advice. `rows` limits the lists of domains, of sites and of frames. */
void report_text(const struct report *report, uint32_t rows, struct text *text);
void report_figures_text(const struct report *report, uint32_t rows, struct text *text);
void report_advice_text(const struct report *report, struct text *text);

/* Phrases that the HTML page uses too. */
void report_title(const struct report *report, struct text *text);
void report_saving(const struct report *report, struct text *text);
void total_text(enum total total, uint64_t value, struct text *text);
void size_class_text(size_t size_class, struct text *text);
void domain_text(const struct domain_row *domain, struct text *text);
void frame_text(const struct frame *frame, struct text *text);

#endif
