/* Each piece of advice appears, following it helps, and it then goes away. */
#include "tests/harness/harness.h"

#include <stdlib.h>

static json_t *advice_in(struct run run, const char *id)
{
    size_t i;
    json_t *advice;
    json_array_foreach(json_object_get(run.report, "advice"), i, advice)
    {
        if (strcmp(json_string_value(json_object_get(advice, "id")), id) == 0)
            return advice;
    }
    return NULL;
}

static json_t *must_advise(struct run run, const char *id)
{
    EXPECT_MSG(advice_in(run, id), "no %s in %.1500s", id, json_dumps(run.report, JSON_COMPACT));
    return advice_in(run, id);
}

static char *setting_of(json_t *advice)
{
    return text_of("%s=%s", json_string_value(json_object_get(advice, "variable")),
                   json_string_value(json_object_get(advice, "value")));
}

static const struct {
    const char *name, *id, *settings, *workload;
    const char *changed; /* the workload after advice that names no variable */
} cases[] = {
    {"max_bytes", "max_bytes", "FIMRC_MAX_BYTES=1M", "cycle 64 64K 20"},
    {"max_regions", "max_regions", "FIMRC_MAX_REGIONS=16", "cycle 64 16K 20"},
    {"provider_limit", "provider_limit", "", "cycle 64 16K 20 16", "cycle 64 16K 20 128"},
    {"too_large", "too_large", "FIMRC_MAX_BYTES=256K", "cycle 1 3M 40"},
    {"min_size", "min_size", "FIMRC_MIN_SIZE=1M", "cycle 2 64K 40"},
    {"idle_timeout", "idle_timeout", "FIMRC_IDLE_TIMEOUT=10ms", "pauses"},
    {"park_freed", "keep_freed", "FIMRC_FREE=drop", "churn"},
    {"keep_freed", "keep_freed", "RIGHTS=remote", "churn"},
    {"cover_remote", "cover_remote", "RIGHTS=read", "slices"},
    {"keep_remote_writable", "keep_remote", "RIGHTS=remote FIMRC_REMOTE=read", "cycle 2 64K 40"},
    {"keep_remote_readable", "keep_remote", "RIGHTS=read FIMRC_REMOTE=off", "cycle 2 64K 40"},
    {"keep_closed", "keep_closed", "FIMRC_MODE=share", "cycle 2 64K 40"},
    {"shared_memory", "shared_memory", "", "shared"},
    {"userfaultfd", "userfaultfd", "BLOCK_USERFAULTFD=1 FIMRC_USERFAULTFD=yes", "cycle 2 64K 40"},
    {"providers", "providers", "FIMRC_PROVIDERS=^pin", "cycle 2 64K 40"},
    {"start_caching", "start_caching", "FIMRC_MODE=observe", "cycle 1 2M 10000"},
    {"changing_keys", "changing_keys", "FI_PIN_MR_MODE=0", "keys 1", "keys 0"},
};

TEST_EACH(following_it_at_least_halves_the_real_registrations, HOST, cases)
{
    struct run before = passes(run_preloaded("%s workload %s", cases[row].settings, cases[row].workload));
    json_t *advice = must_advise(before, cases[row].id);
    EXPECT_MSG(json_array_size(json_object_get(before.report, "advice")) == 1, "other advice too: %s",
               json_dumps(json_object_get(before.report, "advice"), 0));

    struct run after =
        passes(cases[row].changed ? run_preloaded("%s workload %s", cases[row].settings, cases[row].changed)
                                  : run_preloaded("%s %s workload %s", cases[row].settings,
                                                  setting_of(advice), cases[row].workload));
    EXPECT_THAT(2 * atol(after.out), <=, atol(before.out));
    EXPECT(advice_in(after, cases[row].id) == NULL);
}

TEST(a_writable_key_that_outlives_its_close_earns_no_advice, HOST)
{
    struct run run = passes(run_preloaded("workload late_write"));

    EXPECT_TEXT(run.out, "1\n");
    EXPECT_COUNTER(run, "totals.writable_keys_kept", ==, 1);
    EXPECT(!strstr(json_dumps(json_object_get(run.report, "advice"), 0), "FIMRC_REMOTE"));
}

static const struct {
    const char *name, *command, *cause;
} fruitless[] = {
    {"no_requests", "workload cycle 1 4K 0", "registered no memory"},
    {"no_reuse", "workload once", "no buffer registered twice"},
    {"software_provider", "PROVIDER=tcp workload cycle", "FIMRC_MODE=observe predicts"},
    {"observed_software_provider", "FIMRC_MODE=observe PROVIDER=tcp workload cycle",
     "that of a network card"},
};

TEST_EACH(it_says_when_there_is_nothing_to_gain, HOST, fruitless)
{
    json_t *advice = must_advise(passes(run_preloaded("%s", fruitless[row].command)), "nothing_to_gain");
    EXPECT_CONTAINS(json_string_value(json_object_get(advice, "text")), fruitless[row].cause);
}

#define ON_VERBS "PROVIDER=verbs LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so %s workload shared"

static long take_verbs_count(void)
{
    return atol(passes(run_shell("cat verbs-registrations && rm verbs-registrations")).out);
}

static json_t *must_lead_with_the_risk(struct run run)
{
    static const char risk[] = "The provider's own cache can silently send wrong data";
    json_t *advice = must_advise(run, "slower_than_provider");
    const char *text = json_string_value(json_object_get(advice, "text"));

    EXPECT_MSG(strncmp(text, risk, strlen(risk)) == 0 && text[strlen(text) - 1] == '.', "%s", text);
    return advice;
}

TEST(it_says_when_the_providers_own_cache_would_do_better, RDMA)
{
    struct run before = passes(run_preloaded(ON_VERBS, ""));
    long real = take_verbs_count();
    struct run after = passes(run_preloaded(ON_VERBS, setting_of(must_lead_with_the_risk(before))));
    EXPECT_THAT(10 * take_verbs_count(), <=, real);
    EXPECT(advice_in(after, "slower_than_provider") == NULL);
    must_lead_with_the_risk(passes(run_preloaded(ON_VERBS, "FIMRC_MODE=observe")));
}
