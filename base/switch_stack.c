#include "base/switch_stack.h"

/* An ordinary frame-pointer frame, which is all that an unwinder needs to cross back to the old stack. */
#define FUNCTION(name, body)                                                                                 \
    __asm__(".pushsection .text\n.balign 16\n.globl " name "\n.hidden " name "\n.type " name                 \
            ", %function\n" name ":\n.cfi_startproc\n" body ".cfi_endproc\n.size " name ", .-" name          \
            "\n.popsection")

// clang-format off
#if defined(__x86_64__)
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
