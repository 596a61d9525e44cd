/* The first byte picks the option and the rest is its value. */
#include "tests/fuzz/properties.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    if (size == 0)
        return 0;
    char *value = strndup(data + 1, size - 1);
    check_option_value(&option_table[(unsigned char)data[0] % OPTION_COUNT], value);
    free(value);
    return 0;
}
