#include "base/service_stack.h"

#include "base/fork.h"
#include "base/reserve.h"
#include "base/syscall.h"

#include <link.h>
#include <sys/mman.h>

enum { STACK_ROOM = 1 << 20, TRIM_UNIT = 1 << 20 };

static INHERITED size_t stack_size = STACK_ROOM;

static int add_thread_local_size(struct dl_phdr_info *object, size_t size, void *total)
{
    (void)size;
    for (uint32_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += object->dlpi_phdr[i].p_memsz + 2 * object->dlpi_phdr[i].p_align;
    return 0;
}

void service_stacks_init(void)
{
    size_t size = STACK_ROOM;

    dl_iterate_phdr(add_thread_local_size, &size);
    stack_size = range_round(0, size, sys_page_size()).end;
}

struct range service_stack_take(void)
{
    const uintptr_t start = (uintptr_t)reserve_memory(stack_size);

    return (struct range){start, start + stack_size};
}

void service_stack_give_back(struct range stack)
{
    unreserve_memory((void *)stack.start, range_size(stack));
}

static bool is_all_zero(const uint64_t *words, size_t size)
{
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i])
            return false;
    return true;
}

/* A tool that wraps each new thread may have set some of the variables already. */
void service_stack_trim(struct range stack)
{
    const uintptr_t above_frame = range_round((uintptr_t)__builtin_frame_address(0), 1, sys_page_size()).end;

    for (uintptr_t start = above_frame; start + TRIM_UNIT <= stack.end; start += TRIM_UNIT)
        if (is_all_zero((const uint64_t *)start, TRIM_UNIT))
            SYS(madvise, start, TRIM_UNIT, MADV_DONTNEED);
}
