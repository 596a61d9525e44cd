#include "shim/core/sites.h"

#include "base/fork.h"
#include "base/text.h"
#include "shim/config/log.h"
#include "shim/core/libraries.h"
#include "shim/core/unwind.h"
#include "shim/report/report.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* A stack first seen once a table is full goes unrecorded. */
enum { TRACE_DEPTH = 48, MOST_STACKS = 1024, MOST_FRAMES = 1024 };

struct return_site {
    uintptr_t address;
    struct dl_phdr_info module;
};

struct stack {
    uint64_t misses, ns;
    uint16_t frames[SITE_FRAMES]; /* Each is an index into frames[] plus one, and 0 ends the list. */
};

/*
 * The lock guards all of this and the unwinder's stack. Frames are named when first seen, because Open MPI
 * unloads its components before exit.
 */
static PER_PROCESS pthread_mutex_t sites_lock; /* Zeroes are glibc's PTHREAD_MUTEX_INITIALIZER. */
static INHERITED struct return_site calls[TRACE_DEPTH];
static INHERITED size_t call_count;
static INHERITED uint64_t miss_ns;
static INHERITED uintptr_t frame_addresses[MOST_FRAMES];
static INHERITED struct frame frames[MOST_FRAMES];
static PER_PROCESS uint16_t frame_count;
static INHERITED struct stack stacks[MOST_STACKS];
static PER_PROCESS size_t stack_count;

static bool holds(const struct dl_phdr_info *module, uintptr_t address)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

/* What is kept stays valid after the walk: a module with a frame on this stack cannot be unloaded. */
static int place_calls(struct dl_phdr_info *module, size_t size, void *unplaced)
{
    (void)size;
    for (size_t i = 0; i < call_count; i++) {
        if (!calls[i].module.dlpi_phdr && holds(module, calls[i].address)) {
            calls[i].module = *module;
            --*(size_t *)unplaced;
        }
    }
    return *(size_t *)unplaced == 0;
}

static bool is_fimrc_or_libfabric(const struct dl_phdr_info *module)
{
    return holds(module, (uintptr_t)sites_record) || library_path_is_libfabric(module->dlpi_name);
}

static void add_build_id(const char *notes, size_t size, size_t alignment, struct text *text)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t value = (at + sizeof *note + note->n_namesz + alignment - 1) & -alignment;
        at = (value + note->n_descsz + alignment - 1) & -alignment;
        if (at <= size && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU")
            for (size_t i = 0; i < note->n_descsz; i++)
                text_add(text, "%02x", (unsigned char)notes[value + i]);
    }
}

static void describe(const struct return_site *call, struct frame *frame)
{
    const struct dl_phdr_info *module = &call->module;
    *frame = (struct frame){.offset = call->address - module->dlpi_addr};
    if (module->dlpi_name[0] || readlink("/proc/self/exe", frame->module, sizeof frame->module - 1) <= 0)
        text_copy(frame->module, sizeof frame->module,
                  module->dlpi_name[0] ? module->dlpi_name : program_invocation_name);

    struct text id = text_over(frame->build_id, sizeof frame->build_id, ESCAPE_NONE);
    for (size_t i = 0; i < module->dlpi_phnum && !id.length; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            add_build_id((const char *)(module->dlpi_addr + segment->p_vaddr), segment->p_memsz,
                         segment->p_align == 8 ? 8 : 4, &id);
    }
    unwind_name(call->address, frame->function, sizeof frame->function);
}

/* 0 if the table is full. The name is compared because another module may since have taken the address. */
static uint16_t frame_number(const struct return_site *call)
{
    const char *name = call->module.dlpi_name;
    for (uint16_t i = 0; i < frame_count; i++)
        if (frame_addresses[i] == call->address &&
            (!*name || strncmp(name, frames[i].module, REPORT_PATH_SIZE - 1) == 0))
            return (uint16_t)(i + 1);
    if (frame_count == MOST_FRAMES)
        return 0;
    frame_addresses[frame_count] = call->address;
    describe(call, &frames[frame_count]);
    return ++frame_count;
}

static void count_stack(const struct stack *seen)
{
    size_t i = 0;
    while (i < stack_count && memcmp(stacks[i].frames, seen->frames, sizeof seen->frames) != 0)
        i++;
    if (i == MOST_STACKS)
        return;
    if (i == stack_count)
        stacks[stack_count++] = *seen;
    stacks[i].misses++;
    stacks[i].ns += miss_ns;
    /* Keeping the order by misses puts the busy stacks where the search begins. */
    for (; i > 0 && stacks[i].misses > stacks[i - 1].misses; i--) {
        struct stack passed = stacks[i - 1];
        stacks[i - 1] = stacks[i];
        stacks[i] = passed;
    }
}

static void record_caller(void)
{
    void *addresses[TRACE_DEPTH];
    call_count = unwind_trace(addresses, TRACE_DEPTH);

    size_t unplaced = call_count;
    /* One byte back from a return address lies within the call. */
    for (size_t i = 0; i < call_count; i++)
        calls[i] = (struct return_site){.address = (uintptr_t)addresses[i] - 1};
    dl_iterate_phdr(place_calls, &unplaced);

    struct stack seen = {0};
    for (size_t i = 0, depth = 0; i < call_count && depth < SITE_FRAMES; i++) {
        if (!calls[i].module.dlpi_phdr || is_fimrc_or_libfabric(&calls[i].module))
            continue;
        uint16_t number = frame_number(&calls[i]);
        if (!number)
            break;
        /* Unoptimised programs hold libfabric's inline functions as frames of their own. */
        if (strncmp(frames[number - 1].function, "fi_mr_reg", strlen("fi_mr_reg")) != 0)
            seen.frames[depth++] = number;
        if (strcmp(frames[number - 1].function, "main") == 0)
            break;
    }
    if (seen.frames[0])
        count_stack(&seen);
}

void sites_start(void)
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (!unwind_load())
        log_line(LOG_LEVEL_WARN,
                 "FIMRC_SITES needs libunwind.so.8, which cannot be loaded; no sites are recorded");
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

void sites_record(uint64_t provider_ns)
{
    if (!unwind_ready())
        return;
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&sites_lock);
    miss_ns = provider_ns;
    unwind_on_own_stack(record_caller);
    pthread_mutex_unlock(&sites_lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

/* The wait is bounded because exit() may come from a signal handler that interrupted sites_record(). */
void sites_collect(struct report *report)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    report->site_count = 0;
    if (pthread_mutex_timedlock(&sites_lock, &deadline) != 0)
        return;
    for (size_t i = 0; i < stack_count && i < REPORT_SITES; i++) {
        struct site *site = &report->sites[report->site_count++];
        site->misses = stacks[i].misses;
        site->ns = stacks[i].ns;
        for (site->depth = 0; site->depth < SITE_FRAMES && stacks[i].frames[site->depth]; site->depth++)
            site->frames[site->depth] = frames[stacks[i].frames[site->depth] - 1];
    }
    pthread_mutex_unlock(&sites_lock);
}
