/*
 * Counts real registrations with no help from fimrc. It sits on the call by which a device's driver asks
 * libibverbs to go to the kernel, which is beneath every cache and every interposer of ibv_reg_mr.
 * Each process that made any appends its count to ./verbs-registrations at exit.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#define PARAMETERS                                                                                           \
    void *pd, void *start, size_t length, uint64_t iova, int access, void *region, void *command,            \
        size_t command_size, void *response, size_t response_size

static _Atomic long registrations;

long verbs_registrations(void)
{
    return registrations;
}

int ibv_cmd_reg_mr(PARAMETERS)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
    int (*next)(PARAMETERS) = dlsym(library, "ibv_cmd_reg_mr");

    registrations++;
    return next(pd, start, length, iova, access, region, command, command_size, response, response_size);
}

__attribute__((destructor)) static void write_count(void)
{
    FILE *file = registrations ? fopen("verbs-registrations", "a") : NULL;

    if (file) {
        fprintf(file, "%ld\n", verbs_registrations());
        fclose(file);
    }
}
