/*
 * C++'s operator new and operator delete. libstdc++'s call malloc and free and need no help, but those of
 * jemalloc, tcmalloc and mimalloc do not.
 *
 * A C program may load C++ code later, with RTLD_LOCAL, and then nothing is behind us. We stand in for both
 * operators as libstdc++ would, so that a block never passes from one allocator's new to another's delete.
 */
#include "hooks/internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

/*
 * Every form takes at most three words, so one signature serves. The columns: the mangled name, which word is
 * the alignment (0 for none), and the simpler form that the standard defines it by (itself for none).
 */
#define NEW_FORMS(X)                                                                                         \
    X(_Znwm, 0, _Znwm)                                                                                       \
    X(_Znam, 0, _Znwm)                                                                                       \
    X(_ZnwmRKSt9nothrow_t, 0, _ZnwmRKSt9nothrow_t)                                                           \
    X(_ZnamRKSt9nothrow_t, 0, _ZnwmRKSt9nothrow_t)                                                           \
    X(_ZnwmSt11align_val_t, 1, _ZnwmSt11align_val_t)                                                         \
    X(_ZnamSt11align_val_t, 1, _ZnwmSt11align_val_t)                                                         \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, 1, _ZnwmSt11align_val_tRKSt9nothrow_t)                             \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, 1, _ZnwmSt11align_val_tRKSt9nothrow_t)

#define DELETE_FORMS(X)                                                                                      \
    X(_ZdlPv, 0, _ZdlPv)                                                                                     \
    X(_ZdaPv, 0, _ZdlPv)                                                                                     \
    X(_ZdlPvm, 0, _ZdlPv)                                                                                    \
    X(_ZdaPvm, 0, _ZdaPv)                                                                                    \
    X(_ZdlPvRKSt9nothrow_t, 0, _ZdlPv)                                                                       \
    X(_ZdaPvRKSt9nothrow_t, 0, _ZdaPv)                                                                       \
    X(_ZdlPvSt11align_val_t, 1, _ZdlPvSt11align_val_t)                                                       \
    X(_ZdaPvSt11align_val_t, 1, _ZdlPvSt11align_val_t)                                                       \
    X(_ZdlPvmSt11align_val_t, 2, _ZdlPvSt11align_val_t)                                                      \
    X(_ZdaPvmSt11align_val_t, 2, _ZdaPvSt11align_val_t)                                                      \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, 1, _ZdlPvSt11align_val_t)                                         \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, 1, _ZdaPvSt11align_val_t)

typedef void *new_operator(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_operator(void *block, uintptr_t second, uintptr_t third);

#define AS_FORM(name, alignment, simpler) FORM##name,
#define AS_NAME(name, alignment, simpler) #name,
enum form { NEW_FORMS(AS_FORM) DELETE_FORMS(AS_FORM) FORM_COUNT };
static const char *const names[FORM_COUNT] = {NEW_FORMS(AS_NAME) DELETE_FORMS(AS_NAME)};

static void *next_form[FORM_COUNT];
static bool in_allocator[FORM_COUNT]; /* the next one is the allocator's own, and so goes around our free */
static atomic_bool known;

void operators_find(void)
{
    const int saved_errno = errno;

    if (known || !next_find())
        return;
    for (enum form form = 0; form < FORM_COUNT; form++) {
        next_form[form] = next_symbol(names[form]);
        in_allocator[form] = same_object(next_form[form], next_allocator.free);
    }
    known = true;
    errno = saved_errno;
}

/* Only a C++ runtime can call the new-handler and throw, so it gets the requests that fail. */
static void *ask_runtime(enum form form, size_t size, uintptr_t second, uintptr_t third, const void *caller)
{
    Dl_info object = {0};
    const char *const runtimes[] = {"libstdc++.so.6", "libc++abi.so.1", "libc++.so.1",
                                    dladdr(caller, &object) ? object.dli_fname
                                                            : NULL /* linked in statically */};

    for (size_t i = 0; i < COUNT_OF(runtimes) && runtimes[i]; i++) {
        void *runtime = dlopen(runtimes[i], RTLD_LAZY | RTLD_NOLOAD);
        new_operator *allocate = runtime ? dlsym(runtime, names[form]) : NULL;
        if (allocate && !same_object(allocate, names))
            return allocate(size, second, third);
    }
    return NULL;
}

static NOINLINE void *new_slowly(enum form form, size_t alignment, size_t size, uintptr_t second,
                                 uintptr_t third, const void *caller)
{
    new_operator *next = next_form[form];
    void *block = NULL;

    if (next) {
        block = allocator_reuse(size, alignment ? alignment : _Alignof(max_align_t));
        if (block)
            return block;
        do
            block = next(size, second, third);
        while (size >= LARGE_BLOCK && allocator_set_aside(block));
        return allocator_note(block, size);
    }
    if (!alignment)
        block = malloc(larger(size, 1));
    else if (posix_memalign(&block, larger(alignment, sizeof block), larger(size, 1)) != 0)
        block = NULL;
    return block ? block : ask_runtime(form, size, second, third, caller);
}

/* Not the allocator's sized form: a block that was parked may be larger than its new asked for. */
static NOINLINE void delete_slowly(enum form form, void *block)
{
    if (next_form[form])
        allocator_release(block);
    else
        free(block);
}

#define DECLARE_NEW(name, alignment, simpler) EXPORT new_operator name;
#define DECLARE_DELETE(name, alignment, simpler) EXPORT delete_operator name;
NEW_FORMS(DECLARE_NEW)
DELETE_FORMS(DECLARE_DELETE)

/* A simpler form is called through the global scope, since the program may have replaced it. */
#define DEFINE_NEW(name, alignment, simpler)                                                                 \
    void *name(size_t size, uintptr_t second, uintptr_t third)                                               \
    {                                                                                                        \
        if (unlikely(!known))                                                                                \
            operators_find();                                                                                \
        if (next_form[FORM##name] && !in_allocator[FORM##name])                                              \
            return ((new_operator *)next_form[FORM##name])(size, second, third);                             \
        if (!next_form[FORM##name] && FORM##simpler != FORM##name)                                           \
            return simpler(size, second, third);                                                             \
        return new_slowly(FORM##name, (alignment) ? second : 0, size, second, third,                         \
                          __builtin_return_address(0));                                                      \
    }

#define DEFINE_DELETE(name, alignment, simpler)                                                              \
    void name(void *block, uintptr_t second, uintptr_t third)                                                \
    {                                                                                                        \
        if (unlikely(!known))                                                                                \
            operators_find();                                                                                \
        if (next_form[FORM##name] && !(in_allocator[FORM##name] && peek(hooks_armed)))                       \
            ((delete_operator *)next_form[FORM##name])(block, second, third);                                \
        else if (!next_form[FORM##name] && FORM##simpler != FORM##name)                                      \
            simpler(block, (alignment) == 2 ? third : second, 0);                                            \
        else                                                                                                 \
            delete_slowly(FORM##name, block);                                                                \
    }

NEW_FORMS(DEFINE_NEW)
DELETE_FORMS(DEFINE_DELETE)
