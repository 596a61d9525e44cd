/* Compiler attributes and small macros. They own no state and may be used anywhere. */
#ifndef BASE_COMPILER_H
#define BASE_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define EXPORT __attribute__((visibility("default")))
/* On an extern variable this saves the load of its address. */
#define HIDDEN __attribute__((visibility("hidden")))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define CALLER __builtin_return_address(0)
#define NOINLINE __attribute__((noinline))
/* For a function of a few instructions, whose speed would otherwise depend on where the linker puts it. */
#define CACHE_LINE_ALIGNED __attribute__((aligned(64)))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#endif
