#include "hooks/watch/symbols.h"

#include "base/compiler.h"

#include <link.h>

/* In a symbol's entry of the version table, this bit says that its version is not the default one. */
enum { VERSION_HIDDEN = 0x8000 };

/* The tables of one loaded object. `versions` and either hash table may be NULL. */
struct object {
    const ElfW(Sym) * symbols;
    const char *names;
    const ElfW(Half) * versions;
    const uint32_t *gnu_hash;
    const uint32_t *sysv_hash;
};

static const void *find_table(const struct link_map *map, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != tag)
            continue;
        /* The loader makes these addresses absolute, unless the dynamic section is read-only. */
        if (entry->d_un.d_ptr < map->l_addr)
            return (const void *)(map->l_addr + entry->d_un.d_ptr);
        return (const void *)entry->d_un.d_ptr;
    }
    return NULL;
}

/* A preload may interpose strcmp, and allocate in it. */
static bool same_name(const char *one, const char *other)
{
    while (*one && *one == *other) {
        one++;
        other++;
    }
    return *one == *other;
}

/* Makes the symbol `*best` if it defines the name, unless it is a hidden version and another is known. */
static void consider(const struct object *object, uint32_t index, const char *name, const ElfW(Sym) * *best)
{
    const ElfW(Sym) *symbol = &object->symbols[index];
    const bool hidden = object->versions && (object->versions[index] & VERSION_HIDDEN);

    if (symbol->st_shndx == SHN_UNDEF || !same_name(object->names + symbol->st_name, name))
        return;
    if (!hidden || !*best)
        *best = symbol;
}

static const ElfW(Sym) * search_gnu_table(const struct object *object, const char *name)
{
    const uint32_t bucket_count = object->gnu_hash[0];
    const uint32_t first_hashed = object->gnu_hash[1];
    const ElfW(Addr) *bloom_filter = (const void *)(object->gnu_hash + 4);
    const uint32_t *buckets = (const void *)(bloom_filter + object->gnu_hash[2]);
    const uint32_t *hashes = buckets + bucket_count;
    const ElfW(Sym) *best = NULL;
    uint32_t hash = 5381;

    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;

    /* A bucket's symbols are consecutive, and the last one's hash is odd. */
    for (uint32_t index = buckets[hash % bucket_count]; index != STN_UNDEF; index++) {
        consider(object, index, name, &best);
        if (hashes[index - first_hashed] & 1)
            break;
    }
    return best;
}

/* Few objects have only the older kind of table, so it serves just to count the symbols. */
static const ElfW(Sym) * search_every_symbol(const struct object *object, const char *name)
{
    const uint32_t symbol_count = object->sysv_hash[1];
    const ElfW(Sym) *best = NULL;

    for (uint32_t index = 1; index < symbol_count; index++)
        consider(object, index, name, &best);
    return best;
}

static const ElfW(Sym) * search_object(const struct link_map *map, const char *name)
{
    const struct object object = {
        .symbols = find_table(map, DT_SYMTAB),
        .names = find_table(map, DT_STRTAB),
        .versions = find_table(map, DT_VERSYM),
        .gnu_hash = find_table(map, DT_GNU_HASH),
        .sysv_hash = find_table(map, DT_HASH),
    };

    if (!object.symbols || !object.names)
        return NULL;
    if (object.gnu_hash && object.gnu_hash[0] > 0)
        return search_gnu_table(&object, name);
    if (object.sysv_hash)
        return search_every_symbol(&object, name);
    return NULL;
}

/*
 * Returns fimrc's place in the list of loaded objects, or NULL unless it comes before libc. The objects up to
 * libc came with the program, so they are never unloaded, and their order is the order of the search.
 */
static const struct link_map *own_place(void)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        if (map->l_ld == _DYNAMIC)
            return map;
        if (search_object(map, "gnu_get_libc_version"))
            break;
    }
    return NULL;
}

bool symbols_find_next(const char *name, void **address)
{
    const struct link_map *own = own_place();

    if (!own)
        return false;
    *address = NULL;
    for (const struct link_map *map = own->l_next; map; map = map->l_next) {
        const ElfW(Sym) *symbol = search_object(map, name);

        if (symbol) {
            *address = (void *)(map->l_addr + symbol->st_value);
            return ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC;
        }
    }
    return true;
}

bool symbols_defined_ahead(const char *name)
{
    const struct link_map *own = own_place();

    for (const struct link_map *map = _r_debug.r_map; own && map != own; map = map->l_next)
        if (search_object(map, name))
            return true;
    return !own;
}

bool symbols_object_defines(uintptr_t base, const void *dynamic, const char *name)
{
    const struct link_map map = {.l_addr = base, .l_ld = (ElfW(Dyn) *)dynamic};

    return search_object(&map, name) != NULL;
}
