/*
 * The interposers of C++'s operator new and operator delete. Those of libstdc++ call malloc and free, and so
 * are only forwarded. Those of jemalloc, tcmalloc and mimalloc go around malloc and free, so the interposers
 * do the same work for them.
 *
 * A C program may load C++ code later with RTLD_LOCAL, and then there is no next definition. We then stand in
 * for both operators as libstdc++ would, so that no block passes from one allocator's new to another's
 * delete.
 *
 * This module owns the table of next definitions. It takes the locks that malloc and free take, and the
 * loader's. The interposers may run before any constructor.
 */
#ifndef HOOKS_MALLOC_OPERATORS_H
#define HOOKS_MALLOC_OPERATORS_H

/* Looks up the next definitions, the first time. Program context. */
void operators_find(void);

#endif
