#include "hooks/watch/checkers.h"

#include <stdlib.h>
#include <string.h>

/* libmcheck.a defines this in the program. */
extern void (*malloc_initialize_hook)(void) __asm__("__malloc_initialize_hook") __attribute__((weak));
/* The sanitizers' run-time libraries define these. */
extern void thread_sanitizer_init(void) __asm__("__tsan_init") __attribute__((weak));
extern void address_sanitizer_init(void) __asm__("__asan_init") __attribute__((weak));

static bool variable_contains(const char *name, const char *text)
{
    const char *value = getenv(name);

    return value && strstr(value, text);
}

/* Each of its tools preloads this library, and takes it out again for a child that it does not follow. */
bool checker_is_valgrind(void)
{
    return variable_contains("LD_PRELOAD", "/vgpreload_core-");
}

bool checker_is_thread_sanitizer(void)
{
    return thread_sanitizer_init != NULL;
}

bool checker_is_mcheck(void)
{
    return &malloc_initialize_hook && malloc_initialize_hook;
}

bool checker_floods_new_blocks(void)
{
    enum { PROBE_SIZE = 64, MCHECK_FLOOD = 0x93 };
    unsigned char *volatile block = malloc(PROBE_SIZE);
    size_t flooded = 0;

    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult)
    while (block && flooded < PROBE_SIZE && block[flooded] == MCHECK_FLOOD)
        flooded++;
    free(block);
    return flooded == PROBE_SIZE;
}

bool checker_sees_every_block(void)
{
    if (address_sanitizer_init)
        return true;
    return getenv("MALLOC_CHECK_") || getenv("MALLOC_PERTURB_") || getenv("MALLOC_TRACE") ||
           variable_contains("GLIBC_TUNABLES", "glibc.malloc.check") ||
           variable_contains("GLIBC_TUNABLES", "glibc.malloc.perturb");
}
