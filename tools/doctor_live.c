#include "tools/doctor_live.h"

#include "tools/command.h"
#include "tools/doctor_probe.h"
#include "tools/finding.h"
#include "tools/preload.h"
#include "tools/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROBE_SECONDS = 60, OUTCOME_SIZE = 512 };

struct live {
    const char *library;
    char *file;  /* Where the probe writes its report. */
    bool passed; /* On some provider a buffer was reused, and invalidated once it was released. */
    bool failed; /* On some provider fimrc was unsafe or did not work. */
    struct layer_row layers[LAYER_COUNT]; /* From the last probe that passed. */
    const struct offer *offer;            /* It is being tested. */
    bool pins;                            /* Its report says that it pins memory. */
    char first_outcome[OUTCOME_SIZE];     /* Of its provider's first offer. */
};

/*
 * The probe keeps only the user's FIMRC_PROVIDERS, FIMRC_USERFAULTFD and FIMRC_MONITOR, which decide what is
 * safe.
 */
static void set_up_probe(const struct live *live)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        size_t offset = option_table[i].offset;
        if (offset != offsetof(struct options, providers) &&
            offset != offsetof(struct options, userfaultfd) && offset != offsetof(struct options, monitor))
            unsetenv(option_table[i].name);
    }
    setenv("FIMRC_FREE", "drop", 1);
    setenv("FIMRC_IDLE_TIMEOUT", "never", 1);
    setenv("FIMRC_STATS", live->file, 1);
}

/* Returns the wait status. */
static int run_probe(const struct live *live, bool preloaded)
{
    int status = -1;
    fflush(stdout);
    unlink(live->file);
    pid_t child = fork();
    if (child == 0) {
        set_up_probe(live);
        if (preloaded && !library_preload(live->library))
            _exit(EXIT_FAILURE);
        int nowhere = open("/dev/null", O_WRONLY);
        dup2(nowhere, STDOUT_FILENO);
        dup2(nowhere, STDERR_FILENO);
        alarm(PROBE_SECONDS);
        execl("/proc/self/exe", "fimrc", "doctor", "--probe", live->offer->provider, live->offer->kind, NULL);
        _exit(EXIT_FAILURE);
    }
    if (child > 0)
        waitpid(child, &status, 0);
    return status;
}

/*
 * A provider that pins nothing has nothing to gain, so its other kinds of domain are shown only if they
 * differ.
 */
static void tell(struct live *live, enum verdict verdict, const char *remedy, const char *outcome)
{
    const struct offer *offer = live->offer;

    if (!*offer->kind)
        text_copy(live->first_outcome, sizeof live->first_outcome, outcome);
    else if (strcmp(outcome, live->first_outcome) == 0 && !live->pins)
        return;
    else if (strcmp(outcome, live->first_outcome) == 0)
        remedy = NULL;
    finding(verdict, "provider", remedy, "%s%s: %s", offer->provider, offer->kind, outcome);
}

static void tell_left_alone(struct live *live, const char *outcome, const struct domain_row *domain)
{
    char *whole = joined("%s, and its own cache is left alone (%s)", outcome, domain->why_not_guarded);

    tell(live, VERDICT_NOTE, "That cache works as it does without fimrc.", whole);
    free(whole);
}

static void explain_uncached(struct live *live, const struct snapshot *figures)
{
    static const struct domain_row no_domain;
    const struct domain_row *domain = &no_domain;
    uint64_t shown = 0;
    size_t reason = 0;
    const char *why = figures->totals[TOTAL_REQUESTS] ? "no reuse" : "its registrations do not reach fimrc";

    if (next_reason(figures->bypasses, BYPASS_COUNT, &shown, &reason))
        why = bypass_names[reason].words;
    for (size_t i = 0; i < figures->domain_count; i++) {
        if (figures->domains[i].refusal != REFUSAL_NONE && figures->domains[i].bypasses) {
            domain = &figures->domains[i];
            why = domain->note;
        }
    }

    char *outcome = joined("%s (%s)", domain->guarded ? "guarded" : "passed through", why);
    if (domain->guarded)
        tell(live, VERDICT_OK, NULL, outcome);
    else if (domain->why_not_guarded[0])
        tell_left_alone(live, outcome, domain);
    else
        tell(live, VERDICT_NOTE, "Programs on it run as they do without fimrc.", outcome);
    free(outcome);
}

static void explain_cached(struct live *live, const struct domain_row *domain)
{
    if (!domain->pins)
        tell(live, VERDICT_OK, NULL, "cached, but it pins nothing, so expect no gain");
    else if (domain->guarded)
        tell(live, VERDICT_OK, NULL, "cached, and its internal cache is guarded");
    else if (domain->why_not_guarded[0])
        tell_left_alone(live, "cached", domain);
    else if (domain->own_cache)
        tell(live, VERDICT_OK, "Try 'fimrc run --observe' to see whether that gains anything.",
             "cached in place of its own cache");
    else
        tell(live, VERDICT_OK, NULL, "cached");
}

static void judge(struct live *live, const struct snapshot *figures)
{
    /* An allocator that comes ahead of fimrc keeps a freed block's pages, so a hit on those is sound. */
    const uint64_t most_sound_hits = figures->layers[LAYER_ALLOCATOR].active ? PROBE_HITS : PROBE_HITS + 1;
    const struct domain_row *domain = figures->domains;
    while (!domain->hits && domain + 1 < figures->domains + figures->domain_count)
        domain++;
    live->pins = domain->pins;

    if (figures->totals[TOTAL_HITS] > most_sound_hits) {
        tell(live, VERDICT_FAIL,
             "Do not use fimrc here. Try again with LD_PRELOAD unset, and report this output.",
             "released memory was served from the cache");
        live->failed = true;
    } else if (!figures->totals[TOTAL_HITS]) {
        explain_uncached(live, figures);
    } else {
        explain_cached(live, domain);
        live->passed = true;
        memcpy(live->layers, figures->layers, sizeof live->layers);
    }
}

static void check_offer(struct live *live, const struct offer *offer)
{
    static struct report report;
    char reason[256];
    struct text why = text_over(reason, sizeof reason, ESCAPE_NONE);

    live->offer = offer;
    live->pins = false;
    int status = run_probe(live, true);
    if (status == 0 && report_load(live->file, &report, &why)) {
        judge(live, &report.figures);
    } else if (status != 0 && run_probe(live, false) != 0) {
        tell(live, VERDICT_NOTE, "If you need it, look into it with fi_info and FI_LOG_LEVEL=warn.",
             "cannot register memory here, even without fimrc");
    } else {
        tell(live, VERDICT_FAIL,
             "Check that the library loads ('fimrc run true' is silent), and install fimrc again.",

             status ? "the test passes without fimrc and fails with it" : "the library did not report");
        live->failed = true;
    }
}

static void conclude(const struct live *live)
{
    static const char remedy[] = "Put libfimrc.so ahead of every other preload, /etc/ld.so.preload included.";
    const struct layer_row *allocator = &live->layers[LAYER_ALLOCATOR];
    const struct layer_row *calls = &live->layers[LAYER_MAPPING_CALLS];

    if (!live->passed && !live->failed)
        finding(VERDICT_WARN, "live test", "Check FI_PROVIDER and FIMRC_PROVIDERS.",
                "not run: no provider here is cached");
    if (!live->passed)
        return;
    if (allocator->active)
        finding(VERDICT_OK, "allocator", NULL, "%s, whose every free is seen", allocator->note);
    else
        finding(VERDICT_WARN, "allocator", remedy, "free is not seen (%s)", allocator->note);
    if (!calls->active)
        finding(VERDICT_WARN, "munmap", remedy, "mapping calls are not seen (%s)", calls->note);
    if (!live->failed)
        finding(VERDICT_OK, "live test", NULL, "a buffer was reused, and dropped once %s",
                allocator->active ? "freed or unmapped" : "unmapped");
}

static void test_providers(const char *library, const struct providers *providers)
{
    const char *temporary = getenv("TMPDIR");
    /* The path goes into FIMRC_STATS, where a % would begin a placeholder. */
    bool usable = temporary && *temporary == '/' && !strchr(temporary, '%');
    char *folder = joined("%s/fimrc-doctor-XXXXXX", usable ? temporary : "/tmp");
    if (mkdtemp(folder)) {
        struct live live = {.library = library, .file = joined("%s/probe.json", folder)};
        for (size_t i = 0; i < providers->count; i++)
            check_offer(&live, &providers->offers[i]);
        conclude(&live);
        unlink(live.file);
        rmdir(folder);
        free(live.file);
    } else {
        finding(VERDICT_WARN, "live test", "Set TMPDIR to a writable folder.", "not run: %s: %s", folder,
                strerror(errno));
    }
    free(folder);
}

void check_providers(const char *library)
{
    static struct providers providers;
    const char *error = probe_list(&providers);
    if (error) {
        finding(VERDICT_WARN, "libfabric",
                "Install it, or name the program's own copy in LD_LIBRARY_PATH. The live test needs it.",
                "%s", error);
        return;
    }

    enum verdict verdict = VERDICT_OK;
    const char *remedy = NULL;
    if (providers.version < FI_VERSION(1, 17)) {
        verdict = VERDICT_WARN;
        remedy = "fimrc is tested with 1.17 and later: upgrade it.";
    }
    finding(verdict, "libfabric", remedy, "%u.%u, %s", FI_MAJOR(providers.version),
            FI_MINOR(providers.version), providers.path);
    test_providers(library, &providers);
}
