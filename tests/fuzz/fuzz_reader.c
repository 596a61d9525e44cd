#include "tests/fuzz/properties.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    check_report_bytes(data, size);
    return 0;
}
