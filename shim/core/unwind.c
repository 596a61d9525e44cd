#include "shim/core/unwind.h"

#include "base/fork.h"
#include "base/switch_stack.h"

#include <dlfcn.h>
#include <stdatomic.h>

enum { STACK_SIZE = 256 * 1024 }; /* the program's signal handlers may land here too */

/* The parts of libunwind.so.8's ABI that are used, so that building needs no header for the target. */
struct accessors {
    void *others[7];
    int (*get_proc_name)(void *space, uintptr_t address, char *name, size_t size, uintptr_t *offset, void *);
};
struct procedure {
    uintptr_t start, rest[63];
};

static INHERITED struct library {
    int (*backtrace)(void **addresses, int most);
    struct accessors *(*get_accessors)(void *space);
    int (*get_procedure)(void *space, uintptr_t address, struct procedure *procedure, void *);
    void **local_space;
} library;
static INHERITED atomic_bool claimed, ready;
static INHERITED _Alignas(16) char stack[STACK_SIZE];

#ifdef __x86_64__
#define ARCHITECTURE "x86_64"
#else
#define ARCHITECTURE "aarch64"
#endif

bool unwind_load(void)
{
    if (atomic_exchange(&claimed, true))
        return true;
    /* Local, because its _Unwind_* symbols would displace libgcc's and break C++ destructors. */
    void *handle = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (handle)
        library = (struct library){dlsym(handle, "unw_backtrace"),
                                   dlsym(handle, "_U" ARCHITECTURE "_get_accessors"),
                                   dlsym(handle, "_UL" ARCHITECTURE "_get_proc_info_by_ip"),
                                   dlsym(handle, "_UL" ARCHITECTURE "_local_addr_space")};
    dlerror();
    atomic_store(&ready, library.backtrace != NULL);
    return unwind_ready();
}

bool unwind_ready(void)
{
    return atomic_load(&ready);
}

void unwind_on_own_stack(void (*action)(void))
{
    call_on_stack(action, stack + sizeof stack);
}

size_t unwind_trace(void **addresses, size_t most)
{
    int count = library.backtrace(addresses, (int)most);
    return count > 0 ? (size_t)count : 0;
}

/* In a stripped module libunwind offers the nearest exported name, however far away that is. */
void unwind_name(uintptr_t address, char *name, size_t size)
{
    struct procedure procedure;
    uintptr_t offset = UINTPTR_MAX;
    name[0] = '\0';
    if (!library.get_accessors || !library.get_procedure || !library.local_space ||
        library.get_procedure(*library.local_space, address, &procedure, NULL) != 0)
        return;
    library.get_accessors(*library.local_space)
        ->get_proc_name(*library.local_space, address, name, size, &offset, NULL);
    name[size - 1] = '\0';
    if (offset != address - procedure.start)
        name[0] = '\0';
}
