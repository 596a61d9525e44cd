#include "hooks/malloc/operators.h"

#include "base/fork.h"
#include "base/integer.h"
#include "hooks/malloc/allocate.h"
#include "hooks/malloc/release.h"
#include "hooks/malloc/tracking.h"
#include "hooks/watch/config.h"
#include "hooks/watch/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

/*
 * Every form takes at most three words, so one signature serves all the forms of an operator. The columns
 * are:
 *
 *   - the mangled name;
 *   - the index of the argument that is the alignment, or 0 if none is;
 *   - the simpler form by which the standard defines this one, or else the form itself.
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

#define AS_FORM(name, alignment_index, simpler) FORM##name,
#define AS_NAME(name, alignment_index, simpler) #name,
enum form { NEW_FORMS(AS_FORM) DELETE_FORMS(AS_FORM) FORM_COUNT };
static const char *const names[FORM_COUNT] = {NEW_FORMS(AS_NAME) DELETE_FORMS(AS_NAME)};

static INHERITED void *next_form[FORM_COUNT];
/* Whether the next definition is the allocator's own, and so goes around our malloc and free. */
static INHERITED bool in_allocator[FORM_COUNT];
static INHERITED atomic_bool forms_known;

void operators_find(void)
{
    const int saved_errno = errno;

    if (forms_known || !next_find())
        return;
    for (enum form form = 0; form < FORM_COUNT; form++) {
        next_form[form] = next_symbol(names[form]);
        in_allocator[form] = same_object(next_form[form], next_allocator.free);
    }
    forms_known = true;
    errno = saved_errno;
}

/* Returns the library's definition of the form, if the library is loaded and the definition is not ours. */
static new_operator *find_in_library(const char *library, enum form form)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);

    if (!handle)
        return NULL;

    new_operator *found = dlsym(handle, names[form]);
    if (same_object(found, names))
        return NULL;
    return found;
}

/* Only a C++ runtime can call the new-handler and throw, so a request that has failed is repeated there. */
static void *ask_runtime(enum form form, size_t size, uintptr_t second, uintptr_t third, const void *caller)
{
    Dl_info caller_object = {0};
    const char *caller_library = NULL; /* It may have a runtime linked in statically. */

    if (dladdr(caller, &caller_object))
        caller_library = caller_object.dli_fname;

    const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1", "libc++.so.1", caller_library};
    for (size_t i = 0; i < COUNT_OF(libraries) && libraries[i]; i++) {
        new_operator *runtime_new = find_in_library(libraries[i], form);

        if (runtime_new)
            return runtime_new(size, second, third);
    }
    return NULL;
}

/* Does for the allocator's own operator what allocate_tracked() does for malloc. */
static void *new_from_allocator(new_operator *next, size_t alignment, size_t size, uintptr_t second,
                                uintptr_t third)
{
    void *block = allocate_parked(size, alignment ? alignment : _Alignof(max_align_t));

    if (block)
        return block;
    do
        block = next(size, second, third);
    while (size >= LARGE_BLOCK && quarantine_if_exposed(block));
    return track_allocation(block, size);
}

/* Allocates as libstdc++ would. */
static void *new_from_malloc(size_t alignment, size_t size)
{
    void *block = NULL;

    size = max_u64(size, 1);
    if (!alignment)
        return malloc(size);
    if (posix_memalign(&block, max_u64(alignment, sizeof block), size) != 0)
        return NULL;
    return block;
}

/* `alignment` is 0 for a form that has none. */
static NOINLINE void *new_slowly(enum form form, size_t alignment, size_t size, uintptr_t second,
                                 uintptr_t third, const void *caller)
{
    if (next_form[form])
        return new_from_allocator(next_form[form], alignment, size, second, third);

    void *block = new_from_malloc(alignment, size);
    if (block)
        return block;
    return ask_runtime(form, size, second, third, caller);
}

/* The allocator's sized delete is never used, since an unparked block may be larger than new asked for. */
static NOINLINE void delete_slowly(enum form form, void *block)
{
    if (next_form[form])
        release_block(block);
    else
        free(block);
}

ALWAYS_INLINE bool may_forward_new(enum form form)
{
    return next_form[form] && !in_allocator[form];
}

/* Until the hooks are armed no block has an entry, so even the allocator's own delete may have it. */
ALWAYS_INLINE bool may_forward_delete(enum form form)
{
    return next_form[form] && !(in_allocator[form] && load_relaxed(hooks_armed));
}

ALWAYS_INLINE bool must_use_simpler(enum form form, enum form simpler)
{
    return !next_form[form] && simpler != form;
}

#define DECLARE_NEW(name, alignment_index, simpler) EXPORT new_operator name;
#define DECLARE_DELETE(name, alignment_index, simpler) EXPORT delete_operator name;
NEW_FORMS(DECLARE_NEW)
DELETE_FORMS(DECLARE_DELETE)

/* A simpler form is called by its exported name, since the program may have replaced it. */
#define DEFINE_NEW(name, alignment_index, simpler)                                                           \
    void *name(size_t size, uintptr_t second, uintptr_t third)                                               \
    {                                                                                                        \
        const size_t alignment = (alignment_index) ? second : 0;                                             \
                                                                                                             \
        if (unlikely(!forms_known))                                                                          \
            operators_find();                                                                                \
        if (may_forward_new(FORM##name))                                                                     \
            return ((new_operator *)next_form[FORM##name])(size, second, third);                             \
        if (must_use_simpler(FORM##name, FORM##simpler))                                                     \
            return simpler(size, second, third);                                                             \
        return new_slowly(FORM##name, alignment, size, second, third, __builtin_return_address(0));          \
    }

#define DEFINE_DELETE(name, alignment_index, simpler)                                                        \
    void name(void *block, uintptr_t second, uintptr_t third)                                                \
    {                                                                                                        \
        const size_t alignment = (alignment_index) == 2 ? third : second;                                    \
                                                                                                             \
        if (unlikely(!forms_known))                                                                          \
            operators_find();                                                                                \
        if (may_forward_delete(FORM##name))                                                                  \
            ((delete_operator *)next_form[FORM##name])(block, second, third);                                \
        else if (must_use_simpler(FORM##name, FORM##simpler))                                                \
            simpler(block, alignment, 0);                                                                    \
        else                                                                                                 \
            delete_slowly(FORM##name, block);                                                                \
    }

NEW_FORMS(DEFINE_NEW)
DELETE_FORMS(DEFINE_DELETE)
