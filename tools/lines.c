#include "tools/lines.h"

#include "base/text.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_same_build(Dwfl_Module *module, const struct frame *frame)
{
    char id[BUILD_ID_SIZE];
    struct text text = text_over(id, sizeof id, ESCAPE_NONE);
    const unsigned char *bytes;
    GElf_Addr address;
    const int length = dwfl_module_build_id(module, &bytes, &address);

    for (int i = 0; i < length; i++)
        text_add(&text, "%02x", bytes[i]);
    return strcmp(id, frame->build_id) == 0;
}

static void set_source(struct frame *frame, const char *file, uint64_t line)
{
    struct text text = text_over(frame->source, sizeof frame->source, ESCAPE_NONE);
    if (file && line)
        text_add(&text, "%s:%lu", basename(file), line);
}

static void set_source_to_caller(struct frame *frame, Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) == 0 &&
        dwarf_getsrcfiles(unit, &files, NULL) == 0)
        set_source(frame, dwarf_filesrc(files, file, NULL, NULL), line);
}

/*
 * fi_mr_reg() is inline, so the line table points into libfabric's header. This moves the frame out to the
 * line that calls it.
 */
static void step_out_of_header(struct frame *frame, Dwarf_Die *unit, Dwarf_Addr address)
{
    Dwarf_Die *innermost = NULL, *scopes = NULL;
    int count = 0;

    if (dwarf_getscopes(unit, address, &innermost) > 0)
        count = dwarf_getscopes_die(innermost, &scopes);
    for (int i = 0; i < count; i++) {
        int tag = dwarf_tag(&scopes[i]);
        const char *name = dwarf_diename(&scopes[i]);
        if (!name || (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_subprogram))
            continue;
        if (strncmp(name, "fi_mr_reg", strlen("fi_mr_reg")) != 0) {
            text_copy(frame->function, sizeof frame->function, name);
            break;
        }
        set_source_to_caller(frame, unit, &scopes[i]);
    }
    free(scopes);
    free(innermost);
}

/* Walks every compilation unit, since clang writes no index of addresses and older elfutils needs one. */
static void look_up(Dwfl_Module *module, struct frame *frame)
{
    Dwarf_Addr bias;
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias));) {
        if (dwarf_haspc(unit, frame->offset - bias) != 1)
            continue;
        int number = 0;
        Dwarf_Line *line = dwarf_getsrc_die(unit, frame->offset - bias);
        if (line && dwarf_lineno(line, &number) == 0)
            set_source(frame, dwarf_linesrc(line, NULL, NULL), (uint64_t)number);
        step_out_of_header(frame, unit, frame->offset - bias);
        return;
    }
}

static void add_line(struct frame *frame)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo};
    struct stat status;
    if (frame->source[0] || stat(frame->module, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    Dwfl *session = dwfl_begin(&callbacks);
    Dwfl_Module *module = session ? dwfl_report_elf(session, "", frame->module, -1, 0, true) : NULL;
    if (module && dwfl_report_end(session, NULL, NULL) == 0 && is_same_build(module, frame))
        look_up(module, frame);
    dwfl_end(session);
}

void lines_add(struct report *report)
{
    for (size_t i = 0; i < report->site_count; i++)
        for (size_t depth = 0; depth < report->sites[i].depth; depth++)
            add_line(&report->sites[i].frames[depth]);
}
