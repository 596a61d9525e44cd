#include "tools/program.h"

#include "shim/config/option_table.h"
#include "tools/command.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ENV_LIST "mca_base_env_list"

/* Finds the program as execvp() would, and resolves links. Returns a path to free, or NULL. */
static char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return realpath(name, NULL);
    const char *path = getenv("PATH");
    char *folders = joined("%s", path ? path : "/bin:/usr/bin");
    char *rest = folders;
    char *found = NULL;
    for (const char *folder; !found && (folder = strsep(&rest, ":"));) {
        struct stat status;
        char *candidate = joined("%s/%s", *folder ? folder : ".", name);
        if (access(candidate, X_OK) == 0 && stat(candidate, &status) == 0 && S_ISREG(status.st_mode))
            found = realpath(candidate, NULL);
        free(candidate);
    }
    free(folders);
    return found;
}

/* Whether the file is a 64-bit ELF program with no PT_INTERP segment. */
static bool names_no_loader(int fd)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;

    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        const off_t offset = (off_t)(header.e_phoff + i * header.e_phentsize);

        if (pread(fd, &segment, sizeof segment, offset) != sizeof segment || segment.p_type == PT_INTERP)
            return false;
    }
    return header.e_phnum > 0;
}

static bool is_static(const char *path)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;
    const bool no_loader = names_no_loader(fd);
    close(fd);

    /* The dynamic loader names no loader either, but it does honour LD_PRELOAD. */
    const bool is_loader = strncmp(basename(path), "ld-", strlen("ld-")) == 0;
    return no_loader && !is_loader;
}

/* Says how the file could give its process other privileges, or returns NULL. */
static const char *privilege_of(const char *path, mode_t mode)
{
    if (mode & S_ISUID)
        return "is setuid";
    if (mode & S_ISGID)
        return "is setgid";
    if (getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities";
    return NULL;
}

static void warn_if_unreachable(const char *path, const char *name)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    const char *privilege = privilege_of(path, status.st_mode);
    if (privilege)
        complain("%s %s: if that changes its privileges, it runs without fimrc", name, privilege);
    if (is_static(path))
        complain("%s is statically linked, so it runs without fimrc", name);
}

/* Open MPI 4's launcher is a link to orterun. Version 5's is a program that lies beside ompi_info. */
static bool is_open_mpi(const char *path)
{
    const char *name = basename(path);
    char *sibling = joined("%.*sompi_info", (int)(name - path), path);
    bool found = strcmp(name, "orterun") == 0 || strcmp(name, "prterun") == 0 ||
                 (strcmp(name, "mpirun") == 0 && access(sibling, X_OK) == 0);
    free(sibling);
    return found;
}

static size_t variables_to_pass(const char **names)
{
    size_t count = 0;
    names[count++] = "LD_PRELOAD";
    const char *preload = getenv("LD_PRELOAD");
    if (preload && *preload != '/')
        names[count++] = "LD_LIBRARY_PATH";
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (getenv(option_table[i].name))
            names[count++] = option_table[i].name;
    return count;
}

static void add_to_env_list(const char **names, size_t count)
{
    const char *delimiter = getenv("OMPI_MCA_" ENV_LIST "_delimiter");
    for (size_t i = 0; i < count; i++) {
        char *list = joined("%s%s%s", getenv("OMPI_MCA_" ENV_LIST), delimiter ? delimiter : ";", names[i]);
        setenv("OMPI_MCA_" ENV_LIST, list, 1);
        free(list);
    }
}

/*
 * Open MPI passes a variable to other hosts if -x names it, and each program of a launch, between colons,
 * needs its own -x. But it refuses -x when mca_base_env_list is set, so then the names are added to that
 * list.
 */
static char **with_variables_passed(char **argv)
{
    const char *names[OPTION_COUNT + 2];
    const size_t count = variables_to_pass(names);
    size_t argc = 0, used = 0;

    for (; argv[argc]; argc++) {
        if (strcmp(argv[argc], ENV_LIST) == 0) {
            complain("add LD_PRELOAD and the FIMRC_ variables to " ENV_LIST
                     ", or other hosts run without fimrc");
            return argv;
        }
    }
    if (getenv("OMPI_MCA_" ENV_LIST)) {
        add_to_env_list(names, count);
        return argv;
    }

    char **longer = must_have(calloc(argc * (2 * count + 1) + 1, sizeof *longer));
    for (size_t i = 0; i < argc; i++) {
        longer[used++] = argv[i];
        const bool begins_program = i == 0 || strcmp(argv[i], ":") == 0;
        for (size_t j = 0; begins_program && j < count; j++) {
            longer[used++] = "-x";
            longer[used++] = (char *)names[j];
        }
    }
    return longer;
}

char **program_prepare(char **argv)
{
    char *path = find_program(argv[0]);
    if (!path)
        return argv;
    warn_if_unreachable(path, argv[0]);
    if (is_open_mpi(path) && argv[1])
        argv = with_variables_passed(argv);
    free(path);
    return argv;
}
