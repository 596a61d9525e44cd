// Linked with libstdc++ statically, so that the process has no C++ runtime under that name.
#include <cstdint>
#include <new>

extern "C" bool new_throws()
{
    try {
        operator delete(operator new(PTRDIFF_MAX));
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}
