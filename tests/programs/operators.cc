// Every form of new and delete, on registered blocks.
extern "C" {
#include "tests/programs/support/support.h"
}

#include <cstring>
#include <initializer_list>
#include <new>

namespace
{

constexpr size_t length = 128 * KIB;
constexpr std::align_val_t wide{8192};

struct form {
    void *(*allocate)(size_t);
    void (*release)(void *, size_t);
    size_t alignment;
};

#define FORM(allocation, release, alignment)                                                                 \
    {                                                                                                        \
        [](size_t size) { return operator allocation; }, [](void *block, size_t size) { operator release; }, \
            alignment                                                                                        \
    }

const form forms[] = {
    FORM(new (size), delete (block), 16),
    FORM(new (size), delete (block, size), 16),
    FORM(new[](size), delete[](block), 16),
    FORM(new[](size), delete[](block, size), 16),
    FORM(new (size, std::nothrow), delete (block, std::nothrow), 16),
    FORM(new[](size, std::nothrow), delete[](block, std::nothrow), 16),
    FORM(new (size, wide), delete (block, wide), 8192),
    FORM(new (size, wide), delete (block, size, wide), 8192),
    FORM(new[](size, wide), delete[](block, wide), 8192),
    FORM(new[](size, wide), delete[](block, size, wide), 8192),
    FORM(new (size, wide, std::nothrow), delete (block, wide, std::nothrow), 8192),
    FORM(new[](size, wide, std::nothrow), delete[](block, wide, std::nothrow), 8192),
};

} // namespace

CASE(delete_registered_blocks)
{
    struct link link = open_link("pin");
    bool sees_delete = std::strcmp(argument(0, ""), "hidden_free") != 0;
    int byte = 0;

    for (const form &each : forms) {
        for (size_t size : {length, 40 * MIB}) {
            void *block = each.allocate(size);

            EXPECT(reinterpret_cast<uintptr_t>(block) % each.alignment == 0);
            for (int turn = 0; turn < 2; turn++)
                EXPECT(transfer_carries(link.domain, block, length, LOCAL_RIGHTS, ++byte));
            each.release(block, size);
            if (sees_delete)
                EXPECT(wait_for_unpin(block, length));
        }
    }
}

CASE(fail_as_usual)
{
    static int handled;
    volatile size_t impossible = size_t{1} << 60;
    struct link link = open_link("pin");

    register_and_close(link.domain, map_filled(length, 0), length, LOCAL_RIGHTS);
    EXPECT(!operator new(impossible, std::nothrow));
    std::set_new_handler([] {
        handled++;
        std::set_new_handler(nullptr);
    });
    try {
        operator delete(operator new(impossible));
    } catch (const std::bad_alloc &) {
        EXPECT_THAT(handled, ==, 1);
        return;
    }
    FAIL("new did not throw");
}
