/*
 * cache_get_exact() for fi_mr_reg, step for step, except that a change of context is left to the C version. All nine
 * arguments must survive a miss, and a compiler spends a quarter of the hit on saving them.
 *
 * In:    rdi domain, rsi buffer, rdx length, rcx access, r8 offset, r9 key; on the stack flags, result, context.
 * Here:  r10 the thread's context, rax the entry's index, r11 the entry, ecx the refcount, r8 scratch.
 */
#ifdef __x86_64__
#include "shim/ofi/hit_asm_offsets.h"

#include <cet.h>

#define FLAGS 8(%rsp)
#define RESULT 16(%rsp)
#define CONTEXT 24(%rsp)
#define SAVED_ACCESS -8(%rsp)
#define COUNT ASM_THREAD_COUNT(%r10, %rax, 8)

.macro asm_reg name, keyed
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 6
\name:
    .cfi_startproc
    _CET_ENDBR
    mov fast_thread_context@gottpoff(%rip), %r10
    mov %fs:(%r10), %r10
    mov %rcx, %rax
    and $~ASM_PLAIN_ACCESS, %rax
    or %r8, %rax
    or FLAGS, %rax
    jnz hit_reg
    test %r10, %r10
    jz hit_reg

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
    mov tables + ASM_TABLES_HINT_SHIFT(%rip), %ecx
    shr %cl, %rax
    mov tables + ASM_TABLES_HINTS(%rip), %r11
    mov (%r11, %rax, 8), %r8
    mov %r8d, %eax
    and $ASM_HINT_INDEX_MASK, %eax
    shr $ASM_HINT_HANDLE_SHIFT, %r8
    prefetcht0 (%r8)
    lea (%rax, %rax, 2), %r11
    shl $6, %r11
    add tables + ASM_TABLES_ENTRIES(%rip), %r11

    /* cache_is_serving() and ref_begin_acquire() */
    cmpl $ASM_SERVING, cache_status + ASM_STATUS_SERVING(%rip)
    jne .Lmiss\@
    mov COUNT, %ecx
    lea ASM_REF_ACQUIRING(%rcx), %r8d
    mov %r8d, COUNT
    movzwl ASM_ENTRY_BIAS_OWNER(%r11), %r8d
    cmp ASM_THREAD_ID(%r10), %r8w
.if \keyed
    jne .Ldecline\@
    cmp ASM_THREAD_WHEN_IDLE(%r10, %rax, 8), %ecx
    jne .Ldecline\@
    cmp ASM_ENTRY_KEY(%r11), %r9
    jne .Ldecline\@
.else
    jne .Lnot_ours\@
.endif

    /* entry_is_exactly(), and the context */
.Ladmitted\@:
    mov ASM_DOMAIN_MR(%rdi), %r8
    mov -ASM_BASE_KIND_BEFORE_OPS(%r8), %r8d
    or 1 + SAVED_ACCESS, %r8b
    cmp ASM_ENTRY_KIND(%r11), %r8w
    jne .Ldecline\@
    cmp ASM_ENTRY_START(%r11), %rsi
    jne .Ldecline\@
    lea (%rsi, %rdx), %r8
    cmp ASM_ENTRY_END(%r11), %r8
    jne .Ldecline\@
    mov CONTEXT, %r8
    cmp ASM_ENTRY_MR_CONTEXT(%r11), %r8
    jne .Ldecline\@

    /* ref_end_acquire(), cache_count_hit(), hand_over() and cache_mark_used() */
    add $ASM_REF_ONE, %ecx
    mov %ecx, COUNT
    movzwl ASM_ENTRY_COUNTER(%r11), %eax
    incq ASM_THREAD_HITS(%r10, %rax, 8)
    mov ASM_ENTRY_HANDLE(%r11), %rdx
    mov RESULT, %rax
    mov %rdx, (%rax)
    xor %eax, %eax
    cmp ASM_FID_CONTEXT(%rdx), %r8
    jne .Lset_context\@
.Ltouch\@:
    cmpb $ASM_USE_FRESH, ASM_ENTRY_USE(%r11)
    jne .Lrefresh\@
    ret
.Lset_context\@:
    mov %r8, ASM_FID_CONTEXT(%rdx)
    jmp .Ltouch\@
.Lrefresh\@:
    movb $ASM_USE_FRESH, ASM_ENTRY_USE(%r11)
    ret

.if !\keyed
.Lnot_ours\@:
    cmp $ASM_BIAS_ANYONE, %r8d
    je .Ladmitted\@
.endif
.Ldecline\@:
    mov %ecx, COUNT
.Lmiss\@:
    mov SAVED_ACCESS, %ecx
    xor %r8d, %r8d
    jmp hit_reg
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    asm_reg asm_reg_with_key, 1
    asm_reg asm_reg_shared, 0

    .section .rodata
    .p2align 4
.Lby_start:
    .quad ASM_HINT_BY_START
.Lby_rest:
    .quad ASM_HINT_BY_REST
#endif

    .section .note.GNU-stack, "", %progbits
