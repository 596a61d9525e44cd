/*
 * lease_quick() for fi_mr_reg, step for step, except that a change of context is left to the C version. All nine
 * arguments must survive a miss, and a compiler spends a quarter of the hit on saving them.
 *
 * In:    rdi domain, rsi buffer, rdx length, rcx access, r8 offset, r9 key; on the stack flags, result, context.
 * Here:  r10 the holder, rax the entry's index, r11 the entry, ecx the share's count, r8 scratch.
 */
#ifdef __x86_64__
#include "shim/quick_layout.h"

#include <cet.h>

#define FLAGS 8(%rsp)
#define RESULT 16(%rsp)
#define CONTEXT 24(%rsp)
#define SAVED_ACCESS -8(%rsp)
#define COUNT Q_HOLDER_COUNT(%r10, %rax, 8)

.macro quick_reg name, keyed
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 6
\name:
    .cfi_startproc
    _CET_ENDBR
    mov quick_holder@gottpoff(%rip), %r10
    mov %fs:(%r10), %r10
    mov %rcx, %rax
    and $~Q_PLAIN_ACCESS, %rax
    or %r8, %rax
    or FLAGS, %rax
    jnz mr_reg
    test %r10, %r10
    jz mr_reg

    /* hint_place() */
    mov %ecx, SAVED_ACCESS
    lea (%rdx, %rcx), %rax
.if \keyed
    lea (%rdi, %r9), %r8
    add %r8, %rax
.else
    add %rdi, %rax
.endif
    imul .Lby_rest(%rip), %rax
    mov %rsi, %r8
    imul .Lby_start(%rip), %r8
    add %r8, %rax
    mov layout + Q_LAYOUT_HINT_SHIFT(%rip), %ecx
    shr %cl, %rax
    mov layout + Q_LAYOUT_HINTS(%rip), %r11
    mov (%r11, %rax, 8), %r8
    mov %r8d, %eax
    and $Q_HINT_INDEX_MASK, %eax
    shr $Q_HINT_HANDLE_SHIFT, %r8
    prefetcht0 (%r8)
    lea (%rax, %rax, 2), %r11
    shl $6, %r11
    add layout + Q_LAYOUT_ENTRIES(%rip), %r11

    /* lease_serving() and lease_probe() */
    cmpl $Q_SERVING, ephemeral + Q_EPHEMERAL_SERVING(%rip)
    jne .Lmiss\@
    mov COUNT, %ecx
    lea Q_PROBING(%rcx), %r8d
    mov %r8d, COUNT
    movzwl Q_ENTRY_GATE(%r11), %r8d
    cmp Q_HOLDER_ID(%r10), %r8w
.if \keyed
    jne .Ldecline\@
    cmp Q_HOLDER_WHEN_IDLE(%r10, %rax, 8), %ecx
    jne .Ldecline\@
    cmp Q_ENTRY_KEY(%r11), %r9
    jne .Ldecline\@
.else
    jne .Lnot_ours\@
.endif

    /* lease_matches(), and the context */
.Ladmitted\@:
    mov Q_DOMAIN_MR(%rdi), %r8
    mov -Q_BASE_KIND_BEFORE_OPS(%r8), %r8d
    or 1 + SAVED_ACCESS, %r8b
    cmp Q_ENTRY_KIND(%r11), %r8w
    jne .Ldecline\@
    cmp Q_ENTRY_START(%r11), %rsi
    jne .Ldecline\@
    lea (%rsi, %rdx), %r8
    cmp Q_ENTRY_END(%r11), %r8
    jne .Ldecline\@
    mov CONTEXT, %r8
    cmp Q_ENTRY_TAG(%r11), %r8
    jne .Ldecline\@

    /* lease_conclude(), lease_count_hit(), hand_over() and lease_touch() */
    add $Q_LEASE, %ecx
    mov %ecx, COUNT
    movzwl Q_ENTRY_COUNTER(%r11), %eax
    incq Q_HOLDER_HITS(%r10, %rax, 8)
    mov Q_ENTRY_HANDLE(%r11), %rdx
    mov RESULT, %rax
    mov %rdx, (%rax)
    xor %eax, %eax
    cmp Q_FID_CONTEXT(%rdx), %r8
    jne .Lset_context\@
.Ltouch\@:
    cmpb $Q_USE_FRESH, Q_ENTRY_USE(%r11)
    jne .Lrefresh\@
    ret
.Lset_context\@:
    mov %r8, Q_FID_CONTEXT(%rdx)
    jmp .Ltouch\@
.Lrefresh\@:
    movb $Q_USE_FRESH, Q_ENTRY_USE(%r11)
    ret

.if !\keyed
.Lnot_ours\@:
    cmp $Q_GATE_ANYONE, %r8d
    je .Ladmitted\@
.endif
.Ldecline\@:
    mov %ecx, COUNT
.Lmiss\@:
    mov SAVED_ACCESS, %ecx
    xor %r8d, %r8d
    jmp mr_reg
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    quick_reg quick_reg_with_key, 1
    quick_reg quick_reg_shared, 0

    .section .rodata
    .p2align 4
.Lby_start:
    .quad Q_HINT_BY_START
.Lby_rest:
    .quad Q_HINT_BY_REST
#endif

    .section .note.GNU-stack, "", %progbits
