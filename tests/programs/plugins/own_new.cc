// A C++ plugin with an operator new and delete of its own, which libstdc++ must use as well.
#include <cstdlib>
#include <new>
#include <string>

namespace
{
constexpr size_t HEADER = 16;
long live_blocks;
} // namespace

void *operator new(size_t size)
{
    char *header = static_cast<char *>(std::malloc(HEADER + size));

    live_blocks++;
    return header + HEADER;
}

void operator delete(void *block) noexcept
{
    if (!block)
        return;
    live_blocks--;
    std::free(static_cast<char *>(block) - HEADER);
}

void operator delete(void *block, size_t) noexcept
{
    operator delete(block);
}

extern "C" int run()
{
    const long before = live_blocks;
    std::string text("x");

    text.append(100, 'y'); // libstdc++ allocates this, and the destructor here releases it.
    return live_blocks == before + 1 ? 0 : 1;
}
