#include "shim/core/unwind.h"

#include "base/fork.h"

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

/* An ordinary frame-pointer frame, which is all that an unwinder needs to cross back to the old stack. */
void call_on_stack(void (*action)(void), void *top) __attribute__((visibility("hidden")));
#define FUNCTION(name, body)                                                                                 \
    __asm__(".pushsection .text\n.balign 16\n.globl " name "\n.hidden " name "\n.type " name                 \
            ", %function\n" name ":\n.cfi_startproc\n" body ".cfi_endproc\n.size " name ", .-" name          \
            "\n.popsection")

// clang-format off
#if defined(__x86_64__)
#define ARCHITECTURE "x86_64"
FUNCTION("call_on_stack",
         "push %rbp\n"
         ".cfi_def_cfa_offset 16\n"
         ".cfi_offset %rbp, -16\n"
         "mov %rsp, %rbp\n"
         ".cfi_def_cfa_register %rbp\n"
         "mov %rsi, %rsp\n"
         "call *%rdi\n"
         "leave\n"
         ".cfi_def_cfa %rsp, 8\n"
         "ret\n");
#elif defined(__aarch64__)
#define ARCHITECTURE "aarch64"
FUNCTION("call_on_stack",
         "stp x29, x30, [sp, -16]!\n"
         "mov x29, sp\n"
         ".cfi_def_cfa x29, 16\n"
         ".cfi_offset x29, -16\n"
         ".cfi_offset x30, -8\n"
         "mov sp, x1\n"
         "blr x0\n"
         "mov sp, x29\n"
         "ldp x29, x30, [sp], 16\n"
         ".cfi_def_cfa sp, 0\n"
         ".cfi_restore x29\n"
         ".cfi_restore x30\n"
         "ret\n");
#else
#error "fimrc runs on x86-64 and aarch64"
#endif
// clang-format on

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
