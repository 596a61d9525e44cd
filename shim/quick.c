/*
 * lease_quick() for x86-64, step for step, but for leaving a change of context to it. fi_mr_reg has nine
 * arguments, which must all survive a miss; a compiler spends half of the hit on saving them.
 */
#include "shim/quick.h"

#include "cache/lease.h"

#ifdef __x86_64__

#define IN_WRAPPER(member)                                                                                   \
    (long)(offsetof(struct fabric_domain, member) - offsetof(struct fabric_domain, mr_ops))

/*
 * Arguments: rdi the domain, rsi the buffer, rdx its length, rcx the access, r8 the offset, r9 the key, and
 * on the stack the flags, the result and the context. r10 is the holder, rax the entry's index and r11 the
 * entry. r8 is known to be 0, so it holds the kind and then serves as scratch.
 */
#define QUICK_REG(name, add_key, admit, out_of_line)                                                                                            \
    __attribute__((naked, aligned(64))) static int name(void)                                                                                   \
    {                                                                                                                                           \
        __asm__(                                                                                                                                \
            "mov quick_holder@gottpoff(%%rip), %%r10; mov %%fs:(%%r10), %%r10\n"                                                                \
            "mov %%rcx, %%rax; and %[odd_access], %%rax; or %%r8, %%rax; or 8(%%rsp), %%rax; jnz mr_reg\n"                                      \
            "test %%r10, %%r10; jz mr_reg\n" /* hint_place() */                                                                                 \
            "mov %c[mr](%%rdi), %%r11; movzbl %%ch, %%eax; or %c[base_kind](%%r11), %%eax; mov %%eax, "                                         \
            "%%r8d\n"                                                                                                                           \
            "add %%rdx, %%rax\n" add_key "imul %[spread], %%rax; add %%rsi, %%rax\n"                                                            \
            "movabs %[multiplier], %%r11; imul %%r11, %%rax; shr $32, %%rax\n"                                                                  \
            "imul layout+%c[hint_count](%%rip), %%rax; shr $32, %%rax\n"                                                                        \
            "mov layout+%c[hints](%%rip), %%r11; mov (%%r11,%%rax,4), %%eax\n"                                                                  \
            "imul %[entry_size], %%rax, %%r11; add layout(%%rip), %%r11\n" /* lease_serving() and                                               \
                                                                              lease_probe() */                                                  \
            "cmpl %[serving], ephemeral(%%rip); jne 2f\n"                                                                                       \
            "incl %c[count](%%r10,%%rax,8); mov %%r8d, -8(%%rsp); movzwl %c[gate](%%r11), %%r8d\n" admit /* lease_matches(), and the context */ \
            "3: movzwl %c[kind](%%r11), %%r8d; cmp -8(%%rsp), %%r8d; jne 1f\n"                                                                  \
            "cmp (%%r11), %%rsi; jne 1f; lea (%%rsi,%%rdx), %%r8; cmp %c[end](%%r11), %%r8; jne 1f\n"                                           \
            "mov 24(%%rsp), %%r8; cmp %c[tag](%%r11), %%r8; jne 1f\n" /* lease_conclude(), hand_over(),                                         \
                                                                         lease_count_hit() and lease_touch()                                    \
                                                                       */                                                                       \
            "incl %c[count](%%r10,%%rax,8); mov %c[handle](%%r11), %%rax; mov 16(%%rsp), %%rdx\n"                                               \
            "mov %%rax, (%%rdx); movzwl %c[counter](%%r11), %%edx; incq %c[hits](%%r10,%%rdx,8)\n"                                              \
            "cmp %c[context](%%rax), %%r8; jne 4f; 5: cmpb %[fresh], %c[use](%%r11); jne 6f\n"                                                  \
            "xor %%eax, %%eax; ret\n"                                                                                                           \
            "4: mov %%r8, %c[context](%%rax); jmp 5b\n"                                                                                         \
            "6: movb %[fresh], %c[use](%%r11); xor %%eax, %%eax; ret\n" out_of_line                                                             \
            "1: decl %c[count](%%r10,%%rax,8); 2: xor %%r8d, %%r8d; jmp mr_reg\n"                                                               \
            :                                                                                                                                   \
            : [odd_access] "e"(~PLAIN_ACCESS), [mr] "i"(offsetof(struct fid_domain, mr)),                                                       \
              [base_kind] "i"(IN_WRAPPER(base_kind)), [spread] "i"(HINT_SPREAD),                                                                \
              [multiplier] "n"(HINT_MULTIPLIER), [hint_count] "i"(offsetof(struct layout, hint_count)),                                         \
              [hints] "i"(offsetof(struct layout, hints)), [entry_size] "i"(sizeof(struct entry)),                                              \
              [serving] "i"(SERVING), [count] "i"(offsetof(struct holder, shares)),                                                             \
              [hits] "i"(offsetof(struct holder, hits)), [gate] "i"(offsetof(struct entry, gate)),                                              \
              [kind] "i"(offsetof(struct entry, kind)), [end] "i"(offsetof(struct entry, end)),                                                 \
              [key] "i"(offsetof(struct entry, key)), [tag] "i"(offsetof(struct entry, tag)),                                                   \
              [handle] "i"(offsetof(struct entry, handle)), [counter] "i"(offsetof(struct entry, counter)),                                     \
              [use] "i"(offsetof(struct entry, use)), [context] "i"(offsetof(struct fid, context)),                                             \
              [fresh] "i"(USE_FRESH), [anyone] "i"(GATE_ANYONE));                                                                               \
    }

_Static_assert(offsetof(struct holder, id) == 0 && offsetof(struct entry, start) == 0 &&
                   offsetof(struct layout, entries) == 0 && offsetof(struct ephemeral, serving) == 0 &&
                   sizeof(struct share) == 8 && offsetof(struct share, when_idle) == 4 && PROBING == 1 &&
                   LEASE == 2 && ACCESS_SHIFT == 8,
               "what the assembly takes for granted");

/* The entry must be this thread's and idle, and have the key. */
QUICK_REG(reg_with_key, "add %%r9, %%rax\n",
          "cmp (%%r10), %%r8w; jne 1f\n"
          "mov 4+%c[count](%%r10,%%rax,8), %%r8d; inc %%r8d; cmp %c[count](%%r10,%%rax,8), %%r8d; jne 1f\n"
          "cmp %c[key](%%r11), %%r9; jne 1f\n",
          "")

/* It must be this thread's or anyone's. */
QUICK_REG(reg_shared, "", "cmp (%%r10), %%r8w; jne 7f\n", "7: cmp %[anyone], %%r8d; je 3b\n")

reg_function *quick_reg_for(const struct reuse_rules *rules)
{
    if (rules->program_keys)
        return (reg_function *)(void (*)(void))reg_with_key;
    return rules->exclusive ? mr_reg : (reg_function *)(void (*)(void))reg_shared;
}

#else

reg_function *quick_reg_for(const struct reuse_rules *rules)
{
    (void)rules;
    return mr_reg;
}

#endif
