#include "tools/check/result_json.h"

#include "base/host.h"
#include "base/text.h"
#include "tools/command.h"

#include <gnu/libc-version.h>
#include <inttypes.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Adding a key keeps the format. Changing a key's meaning or type raises it. */
enum { CHECK_FORMAT = 1 };
/* An escape takes at most this many bytes for each that it stands for. */
enum { LONGEST_ESCAPE = 6, ROOM_FOR_QUOTES = 8 };

/* Prints `before` as it is, and then the string in quotes. */
static void print_string(const char *before, const char *string, size_t length)
{
    const size_t size = length * LONGEST_ESCAPE + ROOM_FOR_QUOTES;
    struct text text = text_over(must_have(malloc(size)), size, ESCAPE_JSON);

    text_add(&text, "\"%.*s\"", (int)length, string);
    printf("%s%s", before, text.data);
    free(text.data);
}

/* An empty value stands for one that is not known. */
static void print_member(const char *key, const char *value)
{
    printf(",\n  \"%s\": ", key);
    if (value && *value)
        print_string("", value, strlen(value));
    else
        printf("null");
}

static void print_host(const struct result *result)
{
    const uint32_t version = (uint32_t)result->opened.libfabric_version;
    const struct memlock memlock = host_memlock();
    struct utsname system = {0};
    char libfabric[32] = "";

    uname(&system);
    if (version)
        snprintf(libfabric, sizeof libfabric, "%u.%u", FI_MAJOR(version), FI_MINOR(version));
    print_member("library", result->library);
    print_member("libfabric", libfabric);
    print_member("provider", result->opened.provider);
    print_member("domain", result->opened.domain);
    print_member("host", system.nodename);
    print_member("peer_host", result->two_hosts ? result->opened.host : NULL);
    print_member("kernel", system.release);
    print_member("machine", system.machine);
    print_member("glibc", gnu_get_libc_version());
    if (memlock.lifted || memlock.limit == UINT64_MAX)
        print_member("memlock_limit", NULL);
    else
        printf(",\n  \"memlock_limit\": %" PRIu64, memlock.limit);
}

static bool bears_on_the_check(const char *entry)
{
    static const char *const prefixes[] = {"FIMRC_", "FI_", "LD_PRELOAD="};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static void print_environment(void)
{
    const char *before = "";

    printf(",\n  \"environment\": {");
    for (char **entry = environ; *entry; entry++) {
        const char *equals = strchr(*entry, '=');

        if (!equals || !bears_on_the_check(*entry))
            continue;
        print_string(before, *entry, (size_t)(equals - *entry));
        print_string(": ", equals + 1, strlen(equals + 1));
        before = ", ";
    }
    printf("}");
}

static void print_side(const char *key, const struct message *answer, bool timed)
{
    static const char *const outcomes[] = {
        [OUTCOME_NOT_RUN] = "not_run", [OUTCOME_RIGHT] = "right", [OUTCOME_WRONG] = "wrong",
        [OUTCOME_BROKEN] = "failed",   [OUTCOME_MOOT] = "moot",
    };

    printf(",\n     \"%s\": {\"outcome\": \"%s\"", key, outcomes[answer->outcome]);
    print_string(", \"text\": ", answer->text, strlen(answer->text));
    printf(", \"requests\": %" PRIu64 ", \"hits\": %" PRIu64, answer->requests, answer->hits);
    if (timed && answer->outcome == OUTCOME_RIGHT)
        printf(", \"first_ns\": %" PRIu64 ", \"repeat_ns\": %" PRIu64, answer->first_ns, answer->repeat_ns);
    printf("}");
}

static void print_cases(const struct result *result)
{
    printf(",\n  \"cases\": {");
    for (size_t number = 0; number < CASE_COUNT; number++) {
        const struct check_case *check_case = &check_cases[number];
        const bool timed = check_case->timed_bytes > 0;

        printf("%s\n    \"%s\": {\"verdict\": \"%s\"", number ? "," : "", check_case->id,
               case_verdict_word(result_verdict(result, number)));
        if (timed)
            printf(", \"bytes\": %zu", check_case->timed_bytes);
        print_side("without", &result->answers[number][WITHOUT_FIMRC], timed);
        print_side("with", &result->answers[number][WITH_FIMRC], timed);
        printf("}");
    }
    printf("\n  }");
}

void result_print_json(const struct result *result)
{
    static const char *const statuses[] = {
        [CHECK_PASSED] = "passed",
        [CHECK_WORSE] = "worse",
        [CHECK_NOT_RUN] = "not_run",
    };

    printf("{\n  \"check_format\": %d", CHECK_FORMAT);
    print_member("version", FIMRC_VERSION);
    print_member("result", statuses[result_status(result)]);
    print_member("error", result->error);
    print_host(result);
    print_environment();
    print_cases(result);
    printf("\n}\n");
}
