/* When a registration is reused, when a request passes through, and what each option changes. */
#include "tests/harness/harness.h"

#include <stdlib.h>

/* Values of FI_PIN_MR_MODE: EFA's bits, less or plus one. */
#define BASIC "FI_PIN_MR_MODE=0x1"
/* Under an ordinary user's memlock limit, no region serves a part of its range by default. */
#define ROOM_FOR_PARTS "FIMRC_MAX_BYTES=4M "
#define OFFSETS "FI_PIN_MR_MODE=0x64"
#define OWN_KEYS "FI_PIN_MR_MODE=0x34"
#define RAW "FI_PIN_MR_MODE=0x7c"
#define MMU_NOTIFY "FI_PIN_MR_MODE=0xf4"
#define ENDPOINT "FI_PIN_MR_MODE=0x274"

#define TWICE(step) step " " step " "

/* tests/programs/steps.c explains the steps. */
struct script {
    const char *name, *settings, *steps;
    const char *counter; /* in the report, or NULL */
    int value;
};

/* fimrc reports the sum of the three outcomes as its requests, so only the program's count can check them. */
static void expect_each_request_counted_once(struct run run)
{
    const long long asked = atoll(strchrnul(run.out, '\n'));
    const long long outcomes = counter(run.report, "totals.hits") + counter(run.report, "totals.misses") +
                               counter(run.report, "totals.bypasses");

    EXPECT_THAT(outcomes, ==, asked);
    EXPECT_COUNTER(run, "totals.requests", ==, asked);
}

static struct run play_on(const char *provider, const struct script *script)
{
    struct run run = passes(run_preloaded("%s steps '%s' %s", script->settings, provider, script->steps));

    if (script->counter)
        EXPECT_COUNTER(run, script->counter, ==, script->value);
    if (strcmp(script->settings, "FIMRC_MODE=off") != 0)
        expect_each_request_counted_once(run);
    EXPECT_TEXT(run.err, "");
    return run;
}

static void play(const struct script *script)
{
    play_on("pin", script);
}

static const struct script reused[] = {
    {"through each call", "", "use:0+64K:s use:0+64K:s:regv use:0+64K:s:regattr real=1 live=1", "totals.hits",
     2},
    {"with remote rights", "", TWICE("use:0+64K:srRW") "real=1", "totals.hits", 1},
    {"at any alignment", "", TWICE("use:13+1:s") TWICE("use:8191+4099:r") "real=2", "totals.hits", 2},
    {"for a part", ROOM_FOR_PARTS, "use:0+64K:s use:0+1:s use:100+9K:s use:65535+1:s real=1", "totals.hits",
     3},
    {"for fewer local rights", "", "use:0+64K:srio use:0+64K:r use:0+64K:io real=1", "totals.hits", 2},
    {"while held", "", "hold:0+64K:sr hold:0+64K:sr real=1 close close live=1", "totals.hits", 1},
    {"while held with remote rights under cover", "FIMRC_REMOTE=cover", TWICE("hold:0+64K:RW") "real=1"},
    {"with a new context", "", "use:0+64K:s:context=1 use:0+64K:s:context=2 use:0+64K:s real=1"},
    {"whatever key is requested", "", "use:0+64K:RW:key=1 use:0+64K:RW:key=2 real=1"},
    {"with the same authorisation key", "", TWICE("use:0+64K:s:regattr:auth=abc") "real=1"},
    {"under FI_MR_BASIC", ROOM_FOR_PARTS BASIC, "use:0+64K:s:key=1 use:4K+4K:s:key=2 real=1"},
    {"from the same start under offsets", ROOM_FOR_PARTS OFFSETS, "use:0+64K:s use:0+4K:s real=1"},
    {"with the same chosen key", OWN_KEYS, TWICE("use:0+64K:RW:key=7") "real=1"},
    {"exactly under FI_MR_RAW", RAW, TWICE("use:0+64K:s") "real=1"},
    {"when idle under FI_RMA_EVENT", "", "domain:rma-event " TWICE("use:0+64K:RW") "real=1"},
    {"in a domain from fi_domain2", "", "domain:domain2 " TWICE("use:0+64K:s") "real=1"},
    {"under API 2.0", "", "domain:api2 " TWICE("use:0+64K:s:regattr") "real=1"},
    {"as host memory under FI_HMEM", "", "domain:hmem " TWICE("use:0+64K:s:regattr") "real=1"},
    {"whatever iface says without FI_HMEM", "", TWICE("use:0+64K:s:regattr:iface=3") "real=1"},
    {"after another domain has closed", "", "use:0+64K:s domain use:0+64K:s leave live=1 use:0+64K:s real=2"},
};

TEST_EACH(a_registration_is_reused, ANY_HOST, reused)
{
    play(&reused[row]);
}

static const struct script not_reused[] = {
    {"for one byte more", "", "use:1+64K:s use:1+65537:s real=2 use:0+64K:s real=3", "totals.hits", 0},
    {"for more local rights", "", "use:0+64K:s use:0+64K:sr real=2", "misses.other_rights", 1},
    {"for more remote rights", "", "use:0+64K:R use:0+64K:RW real=2", "misses.other_rights", 1},
    {"for fewer remote rights", "", "use:0+64K:RW use:0+64K:R use:0+64K:W real=3", "misses.other_rights", 2},
    {"for no remote rights", "", "use:0+64K:sRW use:0+64K:s real=2"},
    {"for a remote part", "", "use:0+64K:RW use:0+4K:RW real=2", "misses.inexact_range", 1},
    {"in another domain", "", "use:0+64K:s domain use:0+64K:s real=2"},
    {"with another authorisation key", "",
     "use:0+64K:s:regattr:auth=abc use:0+64K:s:regattr:auth=abd use:0+64K:s:regattr:auth=ab use:0+64K:s "
     "real=4"},
    {"while held with another context", "", "hold:0+64K:s:context=1 hold:0+64K:s:context=2 real=2",
     "misses.in_use", 1},
    {"while held with remote rights", "", TWICE("hold:0+64K:R") "real=2", "misses.in_use", 1},
    {"while held under FI_RMA_EVENT", "", "domain:rma-event " TWICE("hold:0+64K:s") "real=2"},
    {"from another start under offsets", OFFSETS, "use:0+64K:s use:4K+4K:s real=2"},
    {"for a part under FI_MR_RAW", RAW, "use:0+64K:s use:0+4K:s real=2"},
    {"with another chosen key", OWN_KEYS, "use:0+64K:s:key=1 use:0+64K:s:key=2 real=2", "misses.other_key",
     1},
    {"and keeps no key once each request has a new one", OWN_KEYS,
     "use:0+64K:W:key=1 use:0+64K:W:key=2 use:0+64K:W:key=3 use:0+64K:W:key=4 live-soon=0 " TWICE(
         TWICE("use:0+64K:W:key=5")) "real=6",
     "bypasses.new_key", 3},
    {"for a part with a chosen key", OWN_KEYS, "use:0+64K:s:key=1 use:0+4K:s:key=1 real=2 live=1"},
    {"for other rights with a chosen key", OWN_KEYS, "use:0+64K:sr:key=1 use:0+64K:s:key=1 real=2 live=1"},
    {"while its chosen key is held", OWN_KEYS, "hold:0+64K:s:key=1 use:0+64K:s:key=1:refused=266 real=1"},
    {"and gives up its key to a bypass", OWN_KEYS, "use:0+64K:s:key=1 use:0+4K:s:key=1:shared real=2 live=0"},
    {"once bound", "", "hold:0+64K:RW bind close live=0 use:0+64K:RW real=2"},
    {"once enabled", "", "hold:0+64K:RW enable use:0+64K:RW real=2"},
    {"once refreshed", "", "hold:0+64K:s refresh close use:0+64K:s real=2"},
};

TEST_EACH(a_registration_is_not_reused, HOST, not_reused)
{
    play(&not_reused[row]);
}

#define PASSES(name, settings, before, step, reason)                                                         \
    {                                                                                                        \
        name, settings, before " " TWICE(step) "real=2 live=0", "bypasses." reason, 2                        \
    }

static const struct script passed_through[] = {
    PASSES("under FI_MR_ENDPOINT", ENDPOINT, "", "use:0+4K:s", "domain"),
    PASSES("under FI_MR_MMU_NOTIFY", MMU_NOTIFY, "", "use:0+4K:s", "domain"),
    PASSES("with a queue bound by FI_REG_MR", "", "domain:async", "use:0+4K:s", "domain"),
    PASSES("under FI_AV_AUTH_KEY", "", "domain:av-auth-key", "use:0+4K:s", "domain"),
    PASSES("with FI_RMA_EVENT as a flag", "", "", "use:0+4K:s:flag=56", "arguments"),
    PASSES("with FI_MR_SINGLE_USE", "", "", "use:0+4K:s:regattr:flag=41", "arguments"),
    PASSES("with an offset", "", "", "use:0+4K:s:offset=8", "arguments"),
    PASSES("with hmem_data", "", "domain:api2,hmem", "use:0+4K:s:regattr:word=10", "arguments"),
    PASSES("with a page size", "", "domain:api2", "use:0+4K:s:regattr:word=11", "arguments"),
    PASSES("with a base region", "", "domain:api2", "use:0+4K:s:regattr:word=12", "arguments"),
    PASSES("for device memory", "", "domain:hmem", "use:0+4K:s:regattr:iface=3", "device_memory"),
    PASSES("for shared memory", "", "", "use:0+4K:s:shared", "shared_memory"),
    PASSES("for a private file mapping", "FI_PIN_PAGES=no", "", "use:0+4K:s:file", "shared_memory"),
    PASSES("for a remote key on the stack", "", "", "use:0+4K:W:stack", "stack"),
    PASSES("for read-only memory", "FI_PIN_PAGES=no", "", "use:0+4K:s:read-only", "read_only"),
    {"with two ranges or none", "",
     "use:0+4K:s use:0+4K:s:regv:ranges=2:refused=22 use:0+4K:s:regattr:ranges=0:refused=22",
     "totals.bypasses", 2},
    {"with no length", "", "use:0+4K:s use:0+0:s:refused=22", "totals.bypasses", 1},
    {"with a range that wraps", "", "use:0+4K:s use:1+-1:s:refused=22", "totals.bypasses", 1},
};

TEST_EACH(a_request_passes_through, HOST, passed_through)
{
    play(&passed_through[row]);
}

/* The pin provider poses as each of these. */
static const struct script providers[] = {
    {"cxi", "", TWICE("use:0+4K:s") "real=2 live=0", "bypasses.domain", 2},
    {"ucx", "", TWICE("use:0+4K:s") "real=2 live=0", "bypasses.domain", 2},
    {"lnx", "", TWICE("use:0+4K:s") "real=2 live=0", "bypasses.domain", 2},
    {"psm3", "", TWICE("use:0+4K:s") "real=2 live=0", "bypasses.domain", 2},
    {"opx", "", TWICE("use:0+4K:s") "real=2 live=0", "bypasses.domain", 2},
    {"efa", "", "domain:one-thread " TWICE("use:0+4K:sr") "real=1", "totals.hits", 1},
    {"unheard_of", "", TWICE("use:0+4K:sR") "real=1 domain:one-thread " TWICE("use:0+4K:sR") "real=3",
     "bypasses.irrevocable", 2},
};

TEST_EACH(a_provider_is_cached_only_if_another_thread_may_close, HOST, providers)
{
    struct script script = providers[row];

    script.settings = text_of("FI_PIN_NAME=%s", script.name);
    play_on(script.name, &script);
}

/* EFA makes a send buffer remotely readable, and refuses libfabric's private flag from 2.5 on. */
static const struct script efa[] = {
    {"no private flag is added", "FI_PIN_NAME=efa", "use:0+4K:s flags=0 use:0+4K:s:shared flags=0",
     "totals.misses", 1},
    {"a send buffer serves only itself", "FI_PIN_NAME=efa",
     "use:0+64K:s use:0+64K:s real=1 use:0+4K:s real=2"},
    {"atomics keep no remote region", "FI_PIN_NAME=efa", "domain:atomic " TWICE("use:0+4K:R") "real=2 live=0",
     "bypasses.irrevocable", 2},
};

TEST_EACH(on_a_provider_named_efa, HOST, efa)
{
    play_on("efa", &efa[row]);
}

#define ONE_THREAD "domain:one-thread use:0+4K:s use:0+4K:s real=1 "
#define ATOMICS "domain:atomic use:0+4K:r use:0+4K:r real=1 "
#define DISCARD "discard=4K sleep=100 live=1 "

static const struct script closed_by_program[] = {
    {"in its next close", "FI_PIN_NAME=efa", ATOMICS DISCARD "hold:64K+4K:r live=2 close live=1"},
    {"in the close of a hit", "FI_PIN_NAME=efa",
     ATOMICS "use:64K+4K:r discard=4K sleep=100 live=2 use:64K+4K:r live=1"},
    {"in the close of an uncached region", "FI_PIN_NAME=efa", ATOMICS DISCARD "use:64K+4K:R live=0"},
    {"when it has expired", "FI_PIN_NAME=efa FIMRC_IDLE_TIMEOUT=200ms",
     ATOMICS "sleep=1500 live=1 use:64K+4K:R live=0"},
    {"but not in a close on another domain", "FI_PIN_NAME=efa",
     ATOMICS DISCARD "domain:atomic use:64K+4K:R live=1"},
    {"in the close of its domain", "FI_PIN_NAME=efa", ATOMICS "leave live=0"},
    {"when the provider has no room", "FI_PIN_NAME=efa", ATOMICS "regions=1 hold:64K+4K:r live=1"},
    {"in a registration under FI_THREAD_DOMAIN", "FI_PIN_NAME=pin",
     ONE_THREAD DISCARD "hold:64K+4K:s live=1"},
};

TEST_EACH(where_the_reaper_may_not_close_the_program_does, HOST, closed_by_program)
{
    play_on(strstr(closed_by_program[row].settings, "efa") ? "efa" : "pin", &closed_by_program[row]);
}

#define FOUR_BUFFERS "use:0+64K:s use:128K+64K:s use:256K+64K:s use:384K+64K:s "

static const struct script options[] = {
    {"MODE=off", "FIMRC_MODE=off", TWICE("use:0+4K:s") "real=2 live=0"},
    {"MODE=cache", "FIMRC_MODE=cache", TWICE("use:0+4K:s") "real=1 live=1"},
    {"MODE=share", "FIMRC_MODE=share",
     TWICE("hold:0+4K:s") "real=1 close live=1 close live=0 use:0+4K:s real=2", "totals.hits", 1},
    {"MAX_BYTES", "FIMRC_MAX_BYTES=128K FIMRC_IDLE_TIMEOUT=never", FOUR_BUFFERS "live-soon=2",
     "totals.evictions", 2},
    {"MAX_BYTES over domains", "FIMRC_MAX_BYTES=64K", "use:0+64K:s domain use:0+64K:s live-soon=1",
     "totals.evictions", 1},
    {"MAX_BYTES spares held regions", "FIMRC_MAX_BYTES=64K",
     "hold:0+64K:s hold:128K+64K:s hold:256K+64K:s live=3 close close close live-soon=1"},
    {"MAX_BYTES below the request", "FIMRC_MAX_BYTES=64K", "use:0+65K:s live=0", "bypasses.too_large", 1},
    {"MAX_REGIONS", "FIMRC_MAX_REGIONS=3", FOUR_BUFFERS "live-soon=3", "totals.evictions", 1},
    {"MAX_REGIONS=0", "FIMRC_MAX_REGIONS=0", "use:0+4K:s live-soon=0"},
    {"MIN_SIZE", "FIMRC_MIN_SIZE=4K", TWICE("use:0+4095:s") "real=2 live=0 " TWICE("use:8K+4K:s") "real=3",
     "bypasses.too_small", 2},
    {"IDLE_TIMEOUT", "FIMRC_IDLE_TIMEOUT=100ms", "use:0+4K:s live-soon=0 use:0+4K:s real=2", "misses.expired",
     1},
    {"IDLE_TIMEOUT spares held regions", "FIMRC_IDLE_TIMEOUT=50ms",
     "hold:0+4K:s sleep=300 live=1 close live-soon=0"},
    {"IDLE_TIMEOUT=never", "FIMRC_IDLE_TIMEOUT=never", "use:0+4K:s sleep=300 use:0+4K:s real=1"},
    {"REMOTE=cover", "FIMRC_REMOTE=cover", "use:0+64K:sRW use:4K+4K:RW use:0+64K:R use:0+4K:s real=1"},
    {"REMOTE=exact", "FIMRC_REMOTE=exact", TWICE("use:0+64K:RW") "real=1 use:4K+4K:RW use:0+64K:R real=3"},
    {"REMOTE=read", "FIMRC_REMOTE=read",
     TWICE("use:0+64K:W") "real=2 live=0 " TWICE("use:0+64K:R") "real=3 use:0+4K:R real=4"},
    {"REMOTE=off", "FIMRC_REMOTE=off", TWICE("use:0+64K:R") "real=2 live=0 " TWICE("use:0+64K:s") "real=3"},
    {"PROVIDERS with it", "FIMRC_PROVIDERS=verbs,pin", TWICE("use:0+4K:s") "real=1"},
    PASSES("PROVIDERS without it", "FIMRC_PROVIDERS=verbs,pinx", "", "use:0+4K:s", "domain"),
    PASSES("PROVIDERS against it", "FIMRC_PROVIDERS=^tcp,pin", "", "use:0+4K:s", "domain"),
    {"PROVIDERS against another", "FIMRC_PROVIDERS=^tcp", TWICE("use:0+4K:s") "real=1"},
    {"FI_MR_CACHE_MAX_COUNT is not ours", "FI_MR_CACHE_MAX_COUNT=0", TWICE("use:0+4K:s") "real=1"},
};

TEST_EACH(an_option_takes_effect, HOST, options)
{
    play(&options[row]);
}

static const struct script exhausted[] = {
    {"of regions", "", "regions=2 " FOUR_BUFFERS "real=4 use:384K+64K:s real=4"},
    {"of bytes", "", "bytes=256K " FOUR_BUFFERS "use:1M+256K:s live=1"},
    {"with ENOSPC", "", "regions=1 error=28 " FOUR_BUFFERS "real=4 live=1"},
    {"in another domain", "", "regions=1 use:0+4K:s live=1 domain use:0+4K:s real=2"},
    {"for a bypass", "", "regions=1 use:0+4K:s live=1 use:0+4K:s:shared real=2"},
    {"until nothing is idle", "", "bytes=64K hold:0+32K:s use:128K+4K:s use:256K+64K:s:refused=12 live=1",
     "bypasses.failed", 1},
};

TEST_EACH(idle_entries_make_way_when_the_provider_runs_out, HOST, exhausted)
{
    play(&exhausted[row]);
}

static const struct script repeated = {
    "", "", "use:0+64K:sRW:key=1 use:0+64K:sRW:key=1:regv use:0+64K:sRW:key=1:regattr", "totals.hits", 2};
static const char *const software[] = {"tcp", "shm", "sockets", "tcp;ofi_rxm"};
static const char *const verbs[] = {"verbs", "verbs;ofi_rxm"};

TEST_EACH(a_repeated_request_hits_and_counts_once_on, EVERY_HOST, software)
{
    EXPECT_COUNTER(play_on(software[row], &repeated), "totals.requests", ==, 3);
}

TEST_EACH(a_repeated_request_hits_and_counts_once_over, ANY_RDMA, verbs)
{
    EXPECT_COUNTER(play_on(verbs[row], &repeated), "totals.requests", ==, 3);
}

/* With libfabric's own cache on, as it is by default, a plain close would unpin nothing. */
static const struct script beneath[] = {
    {"an entry is unpinned with its pages", "",
     "use:0+64K:s pinned-kib-soon=64 discard=64K pinned-kib-soon=0"},
    {"a bypass is unpinned at its close", "FIMRC_MIN_SIZE=1M",
     "hold:0+64K:s pinned-kib-soon=64 close pinned-kib-soon=0"},
    {"an entry beyond the idle limit goes at its close and alone", "FIMRC_MAX_BYTES=1M",
     "use:3M+64K:s hold:0+2M:s use:4K+4K:s close pinned-kib-soon=64", "totals.hits", 1},
    {"a key that was held for long goes at its last close", "FIMRC_REVOKE_AFTER=100ms",
     "hold:0+64K:W sleep=1500 use:4K+4K:s pinned-kib-soon=64 close pinned-kib-soon=0", "totals.hits", 1},
    {"remote rights are covered", "", "use:0+64K:RW use:4K+4K:R use:8K+4K:s", "totals.hits", 2},
    {"but not once it is off", "FI_MR_CACHE_MAX_COUNT=0", "use:0+64K:RW use:4K+4K:R use:8K+4K:s",
     "totals.hits", 0},
};

TEST_EACH(above_the_cache_of_verbs, ANY_RDMA, beneath)
{
    play_on("verbs", &beneath[row]);
}
