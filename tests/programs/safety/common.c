#include "tests/programs/safety/safety.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>

enum { MAX_DESCRIPTOR = 1024 };

struct fid_domain *domain;
pthread_t churners[CHURNERS];
_Atomic uint64_t churned;
static atomic_bool stopping;

void open_pin(void)
{
    domain = open_link("pin").domain;
}

bool argument_is(int index, const char *word)
{
    return !strcmp(argument(index, ""), word);
}

bool is_fresh(char *buffer)
{
    static _Atomic unsigned transfers;
    int byte = (int)(++transfers % 255 + 1);

    return transfer_carries(domain, buffer, SIZE, LOCAL_RIGHTS, byte + (byte == (unsigned char)*buffer));
}

bool is_cached(char *buffer)
{
    EXPECT(is_fresh(buffer));
    uint64_t calls = pin->counters->calls;
    EXPECT(is_fresh(buffer));
    return pin->counters->calls == calls;
}

char *cached_mapping(void)
{
    char *buffer = map_filled(SIZE, 0);

    EXPECT(is_cached(buffer));
    return buffer;
}

void replace_by_madvise(char *buffer)
{
    EXPECT_OK(madvise(buffer, SIZE, MADV_DONTNEED));
}

/* The new mapping goes around libc, so only the munmap can have told anyone. */
void replace_by_munmap(char *buffer)
{
    EXPECT_OK(munmap(buffer, SIZE));
    EXPECT(RAW(mmap, buffer, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1) == (long)buffer);
}

void replace_by_asm(char *buffer)
{
    EXPECT_OK(RAW(madvise, buffer, SIZE, MADV_DONTNEED));
}

void expect_noticed(void (*replace)(char *), char *buffer)
{
    replace(buffer);
    EXPECT(wait_for_unpin(buffer, SIZE));
    EXPECT(is_fresh(buffer));
}

void expect_cache_at_work(void (*replace)(char *))
{
    char *buffer = cached_mapping();

    expect_noticed(replace, buffer);
    EXPECT_OK(munmap(buffer, SIZE));
}

void expect_nothing_pinned(void)
{
    EXPECT_SOON(pin->counters->live_regions == 0);
}

/* Two transfers each, so that fimrc has no cause to back off. */
void churn_once(uint64_t *seed)
{
    uint64_t choice = next_random(seed);
    size_t size = 4 * KIB << choice % 7;
    bool mapped = choice >> 8 & 1;
    char *buffer = mapped ? map_filled(size, 0) : malloc(size);

    for (int turn = 0; turn < 2; turn++)
        EXPECT(transfer_carries(domain, buffer, size, LOCAL_RIGHTS, (int)next_random(seed)));
    if (mapped)
        EXPECT_OK(munmap(buffer, size));
    else
        free(buffer);
    churned++;
}

static void *churn(void *first_seed)
{
    for (uint64_t seed = (uintptr_t)first_seed; !stopping; pthread_testcancel())
        churn_once(&seed);
    return NULL;
}

void start_churn(void)
{
    static uintptr_t seeds;
    uint64_t before = churned;

    stopping = false;
    for (int i = 0; i < CHURNERS; i++)
        churners[i] = spawn_thread(churn, (void *)++seeds);
    while (churned < before + CHURNERS)
        sleep_ms(1);
}

void stop_churn(void)
{
    stopping = true;
    for (int i = 0; i < CHURNERS; i++)
        join_thread(churners[i]);
}

int find_descriptor(int first, const char *text)
{
    for (int descriptor = first; descriptor < MAX_DESCRIPTOR; descriptor++) {
        char path[64], target[256] = "";

        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, text))
            return descriptor;
    }
    return -1;
}

int count_mappings(void)
{
    FILE *list = fopen("/proc/self/maps", "r");
    int count = 0;

    for (int byte; (byte = getc(list)) != EOF;)
        count += byte == '\n';
    fclose(list);
    return count;
}

char *map_and_register_page(void)
{
    char *page = map_filled(PAGE, 1);

    for (int use = 0; use < 2; use++)
        register_and_close(domain, page, PAGE, LOCAL_RIGHTS);
    return page;
}

char *map_apart(size_t length)
{
    char *start = (char *)mmap(NULL, length + 2 * PAGE, PROT_READ, ANONYMOUS, -1, 0) + PAGE;

    EXPECT_OK(mprotect(start, length, READ_WRITE));
    return memset(start, 0, length);
}

static bool has_name(const char *thread, const char *name)
{
    char path[300], found[32] = "";

    snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread);

    FILE *file = fopen(path, "r");
    if (!file)
        return false;

    const bool matches = fscanf(file, "%31s", found) == 1 && strcmp(found, name) == 0;
    fclose(file);
    return matches;
}

static pid_t thread_named(const char *name)
{
    DIR *threads = opendir("/proc/self/task");
    pid_t found = 0;

    for (struct dirent *entry; !found && (entry = readdir(threads));)
        if (has_name(entry->d_name, name))
            found = atoi(entry->d_name);
    closedir(threads);
    return found;
}

pid_t find_thread(const char *name)
{
    EXPECT_SOON(thread_named(name));
    return thread_named(name);
}

static long microseconds_of(clockid_t clock)
{
    struct timespec used;

    EXPECT_OK(clock_gettime(clock, &used));
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

static long microseconds_of_others(void)
{
    return microseconds_of(CLOCK_PROCESS_CPUTIME_ID) - microseconds_of(CLOCK_THREAD_CPUTIME_ID);
}

bool other_threads_are_idle(void)
{
    const long before = microseconds_of_others();

    sleep_ms(50);
    return microseconds_of_others() - before < 100;
}

/* safety without userfaultfd|privileged_userfaultfd|membarrier|query PROGRAM [ARGUMENT]... */
CASE(without)
{
    const char *words[16] = {NULL};

    if (argument_is(0, "query"))
        refuse_procmap_query();
    else if (argument_is(0, "membarrier"))
        refuse_call(SYS_membarrier, EPERM);
    else if (argument_is(0, "userfaultfd"))
        refuse_call(SYS_userfaultfd, EPERM);
    else if (argument_is(0, "privileged_userfaultfd"))
        refuse_privileged_userfaultfd();
    else
        FAIL("cannot do without %s", argument(0, ""));
    for (int i = 0; i < 15; i++)
        words[i] = argument(i + 1, NULL);
    execvp(words[0], (char **)words);
    FAIL("cannot run %s", words[0]);
}

long field_of(const char *path, const char *format)
{
    FILE *file = fopen(path, "r");
    char line[256];
    long value = -1;

    EXPECT(file);
    while (fgets(line, sizeof line, file) && sscanf(line, format, &value) != 1)
        continue;
    fclose(file);
    EXPECT_THAT(value, >=, 0);
    return value;
}

long sleeps_of(const char *thread_name)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/task/%d/status", find_thread(thread_name));
    return field_of(path, "voluntary_ctxt_switches: %ld");
}

void map_a_crowd(int count)
{
    char *area = mmap((void *)(1L << 32), count * PAGE, PROT_NONE, ANONYMOUS, -1, 0);

    for (int i = 0; i < count; i += 2)
        EXPECT_OK(mprotect(area + i * PAGE, PAGE, PROT_READ));
}
