/*
 * A plugin that calls libibverbs, and is also its driver since there is no device. Every operation of that
 * driver fails, and prints which copy of libibverbs has called it.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* libibverbs exports these for drivers, and installs no header for them. */
struct verbs_context *_verbs_init_and_alloc_context(/* NOLINT(*reserved*) */ void *device, int fd,
                                                    size_t size, void *base, uint32_t driver);
void verbs_set_ops(struct verbs_context *context, const void *operations);

enum { MOST_OPERATIONS = 256, ROOM = 8192 };

static void *name_the_caller(void)
{
    Dl_info caller;

    dladdr(__builtin_return_address(0), &caller);
    printf("%s ", basename(caller.dli_fname));
    return NULL;
}

void use_verbs(void)
{
    static char device[ROOM];
    struct verbs_context *verbs = _verbs_init_and_alloc_context(device, -1, ROOM, NULL, 0);
    struct ibv_pd pd = {.context = &verbs->context};
    void *operations[MOST_OPERATIONS];

    for (int i = 0; i < MOST_OPERATIONS; i++)
        operations[i] = name_the_caller;
    verbs_set_ops(verbs, operations);
    ibv_create_cq(pd.context, 1, NULL, NULL, 0);
    ibv_reg_mr(&pd, device, 1, IBV_ACCESS_LOCAL_WRITE);
}
