#include "tools/check/check.h"

#include "base/clock.h"
#include "shim/config/option_value.h"
#include "shim/config/options.h"
#include "tools/check/compare.h"
#include "tools/check/mailbox.h"
#include "tools/check/owner.h"
#include "tools/check/peer.h"
#include "tools/check/result_json.h"
#include "tools/check/result_text.h"
#include "tools/check/tcp.h"
#include "tools/command.h"
#include "tools/preload.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT_NS (60 * SECOND)
#define LONGEST_TIMEOUT_NS (24 * 3600 * SECOND)

enum meeting { MEET_BY_LAUNCHER, MEET_AS_LISTENER, MEET_AS_CALLER };

struct arguments {
    struct settings settings;
    enum meeting meeting;
    struct tcp_address address;
    const char *folder;
    bool json, help;
};

static int help(void)
{
    say("Usage: fimrc check [FLAGS]\n\n"
        "Moves real data through the device, without and with fimrc, and compares the two. Run it with\n"
        "the job's environment, in one of these ways:\n\n"
        "  fimrc check                    on one host\n"
        "  srun -N2 fimrc check           between two tasks of srun or mpirun\n"
        "  fimrc check --listen HOST      on HOST, and then on another host:\n"
        "  fimrc check --call HOST\n\n"
        "  --provider NAME       such as efa, verbs or tcp; the default is libfabric's first offer\n"
        "  --domain NAME         the device or interface, as fi_info names it\n"
        "  --listen HOST[:PORT]  wait for one caller there; under a launcher, rank 0 does and rank 1 calls\n"
        "  --call HOST[:PORT]    run the check with the listener there as its peer\n"
        "  --folder FOLDER       where two tasks meet, which both must see; the default is the current one\n"
        "  --timeout TIME        how long to wait for the other host, or for one step; the default is 60s\n"
        "  --json                print the result as JSON, for a script or a bug report\n\n"
        "It exits 1 if fimrc made something worse, and 2 if it could not run.\n");
    return EXIT_SUCCESS;
}

/* It is spelled as FIMRC_IDLE_TIMEOUT is, but must have an end. */
static int take_timeout(const char *value, uint64_t *timeout_ns)
{
    static struct options parsed;

    if (!*value || !option_parse(option_named("FIMRC_IDLE_TIMEOUT"), value, &parsed) ||
        parsed.idle_timeout_ns == 0 || parsed.idle_timeout_ns > LONGEST_TIMEOUT_NS)
        return misuse("check", "--timeout \"%s\" is not valid: expected a time of up to 24h, such as 30s",
                      value);
    *timeout_ns = parsed.idle_timeout_ns;
    return EXIT_SUCCESS;
}

static int take_address(const char *value, enum meeting meeting, struct arguments *arguments)
{
    if (arguments->meeting != MEET_BY_LAUNCHER)
        return misuse("check", "give only one of --listen and --call");
    if (!tcp_parse(value, &arguments->address))
        return misuse("check", "\"%s\" is not an address: expected HOST or HOST:PORT", value);
    arguments->meeting = meeting;
    return EXIT_SUCCESS;
}

static int take_flag(int letter, const char *typed, struct arguments *arguments)
{
    struct settings *settings = &arguments->settings;

    switch (letter) {
    case 'p':
        text_copy(settings->provider, sizeof settings->provider, optarg);
        return EXIT_SUCCESS;
    case 'd':
        text_copy(settings->domain, sizeof settings->domain, optarg);
        return EXIT_SUCCESS;
    case 'l':
        return take_address(optarg, MEET_AS_LISTENER, arguments);
    case 'c':
        return take_address(optarg, MEET_AS_CALLER, arguments);
    case 'f':
        arguments->folder = optarg;
        return EXIT_SUCCESS;
    case 't':
        return take_timeout(optarg, &settings->timeout_ns);
    case 'j':
        arguments->json = true;
        return EXIT_SUCCESS;
    case 'h':
        arguments->help = true;
        return EXIT_SUCCESS;
    case ':':
        return misuse("check", "%s needs a value", typed);
    default:
        return misuse("check", "%s is not a flag", typed);
    }
}

static int parse(int argc, char **argv, struct arguments *arguments)
{
    static const struct option flags[] = {
        {"provider", required_argument, NULL, 'p'},
        {"domain", required_argument, NULL, 'd'},
        {"listen", required_argument, NULL, 'l'},
        {"call", required_argument, NULL, 'c'},
        {"folder", required_argument, NULL, 'f'},
        {"timeout", required_argument, NULL, 't'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    for (;;) {
        const char *typed = argv[optind];
        const int letter = getopt_long(argc, argv, "+:h", flags, NULL);

        if (letter == -1)
            break;
        if (take_flag(letter, typed, arguments) != EXIT_SUCCESS)
            return EXIT_USAGE;
    }
    if (optind < argc)
        return misuse("check", "unexpected argument \"%s\"", argv[optind]);
    return EXIT_SUCCESS;
}

/* Returns NULL for a check on one host, and also after adding a reason to `why`. */
static const struct channel *meet(struct arguments *arguments, struct task task, struct text *why)
{
    struct settings *settings = &arguments->settings;
    const bool second_task = task.count == 2 && task.rank == 1;

    if (arguments->meeting == MEET_AS_LISTENER && !second_task)
        return tcp_listen(&arguments->address, settings, why);
    if (arguments->meeting != MEET_BY_LAUNCHER)
        return tcp_call(&arguments->address, settings, why);
    if (task.count == 2)
        return mailbox_open(arguments->folder, task, settings->timeout_ns, why);
    text_copy(settings->source, sizeof settings->source, LOOPBACK);
    return NULL;
}

/* The listener, or rank 0 of two, only runs the peer. */
static int serve(struct arguments *arguments, struct task task)
{
    static const char *const endings[] = {
        [CHECK_PASSED] = "passed",
        [CHECK_WORSE] = "found that fimrc made something worse",
        [CHECK_NOT_RUN] = "could not run",
    };
    char reason[2 * TEXT_BYTES];
    struct text why = text_over(reason, sizeof reason, ESCAPE_NONE);
    const struct channel *channel = meet(arguments, task, &why);
    const int status = channel ? far_end_serve(channel, &arguments->settings, &why) : -1;

    if (status < 0) {
        complain("the check could not run: %s", reason);
        return CHECK_NOT_RUN;
    }
    /* A launcher would kill the other task, and its output with it, as soon as this one had failed. */
    if (task.count == 2)
        return CHECK_PASSED;

    const enum check_status ending = status < CHECK_NOT_RUN ? (enum check_status)status : CHECK_NOT_RUN;
    complain("the caller's check %s", endings[ending]);
    return (int)ending;
}

static void load_options(void)
{
    options_load();
    if (options.mode == MODE_OFF || options.mode == MODE_OBSERVE)
        complain("FIMRC_MODE here turns caching off, but the check turns it on");
}

static int test(struct arguments *arguments, struct task task)
{
    static struct result result;
    struct text why = text_over(result.error, sizeof result.error, ESCAPE_NONE);
    struct far_end far_end = {.settings = &arguments->settings, .channel = meet(arguments, task, &why)};
    char *library = library_find();

    load_options();
    result.library = library;
    result.two_hosts = far_end.channel != NULL;
    if (!library && !*result.error)
        text_add(&why, "%s", library_missing());
    if (!*result.error)
        compare_sides(&far_end, &result);

    const enum check_status status = result_status(&result);
    if (arguments->json)
        result_print_json(&result);
    else if (status != CHECK_NOT_RUN)
        result_print_text(&result);
    if (status == CHECK_NOT_RUN)
        complain("the check could not run: %s", result.error);
    far_end_finish(&far_end, (int)status);
    free(library);
    return (int)status;
}

int command_check(int argc, char **argv)
{
    struct arguments arguments = {.settings.timeout_ns = DEFAULT_TIMEOUT_NS, .folder = "."};
    const struct task task = launcher_task();

    if (argc == 2 && strcmp(argv[1], WORKER_OWNER) == 0)
        owner_main();
    if (argc == 2 && strcmp(argv[1], WORKER_PEER) == 0)
        peer_main();
    if (parse(argc, argv, &arguments) != EXIT_SUCCESS)
        return EXIT_USAGE;
    if (arguments.help)
        return help();
    if (task.count > 2)
        return misuse("check", "the check takes one task or two, and the launcher started %" PRIu64,
                      task.count);
    if (task.count == 2 && arguments.meeting == MEET_AS_CALLER)
        return misuse("check", "for two tasks, give rank 0's address with --listen, and rank 1 calls it");

    /* Open MPI gives each task a terminal, even where its own output goes to a file. */
    if (task.count == 2)
        setenv("NO_COLOR", "1", 1);

    const bool serves = task.count == 2 ? task.rank == 0 : arguments.meeting == MEET_AS_LISTENER;
    return serves ? serve(&arguments, task) : test(&arguments, task);
}
