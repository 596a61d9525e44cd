/*
 * Two ranks exchange 100 large messages in each of several common ways, check them, and print how many real
 * registrations each way took, by the count of count_verbs.so.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGES = 100, LARGEST = 384 << 10, SMALLEST = 288 << 10, ROW = 4096, PROBE_EVERY = 1024 };

static const struct pattern {
    const char *name;
    bool varying, strided;
    size_t block; /* allocated around each message: 0 for none, 1 for the message's own size */
} patterns[] = {
    {"one_buffer"},
    {"varying_length", .varying = true},
    {"strided", .strided = true},
    {"fixed_malloc", .block = 1},
    {"varying_malloc", .varying = true, .block = 1},
    {"huge_malloc", .block = 40 << 20},
};

static int rank;
static const char *between = ""; /* What happens before each message. */

static void exchange(const struct pattern *pattern, char *buffer, int length, int index)
{
    MPI_Datatype type;
    int gap = pattern->strided ? 2 : 1;

    if (pattern->strided)
        MPI_Type_vector(length / ROW, ROW, gap * ROW, MPI_BYTE, &type);
    else
        MPI_Type_contiguous(length, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    if (rank == 1)
        MPI_Recv(buffer, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < length; i += PROBE_EVERY) {
        char *probe = buffer + i / ROW * gap * ROW + i % ROW, expected = (char)(index + i / PROBE_EVERY);

        if (rank == 0) {
            *probe = expected;
        } else if (*probe != expected) {
            fprintf(stderr, "%s: message %d is wrong at byte %d\n", pattern->name, index, i);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    if (rank == 0)
        MPI_Send(buffer, 1, type, 1, 0, MPI_COMM_WORLD);
    MPI_Type_free(&type);
}

static void cancel_a_receive(void)
{
    MPI_Request request;
    char byte;

    MPI_Irecv(&byte, 1, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each pattern has a buffer that no other has used, and never frees it. */
static void run(const struct pattern *pattern, int messages)
{
    char *kept = pattern->block ? NULL : calloc(2, LARGEST);

    for (int i = 0; i < messages; i++) {
        int length = pattern->varying
                         ? SMALLEST + (i * 37 + 50) % MESSAGES * ((LARGEST - SMALLEST) / MESSAGES)
                         : SMALLEST;
        char *block = pattern->block ? malloc(pattern->block == 1 ? (size_t)length : pattern->block) : NULL;

        if (strcmp(between, "probing") == 0)
            MPI_Iprobe(1 - rank, 1, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        if (strcmp(between, "cancelling") == 0)
            cancel_a_receive();
        exchange(pattern, block ? block : kept, length, i);
        free(block);
    }
}

/* usage: patterns [PATTERN [cancel|cancelling|probing]] */
int main(int argc, char **argv)
{
    long (*registrations)(void) = dlsym(RTLD_DEFAULT, "verbs_registrations");

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!registrations)
        MPI_Abort(MPI_COMM_WORLD, 2);
    run(patterns, 2); /* connects, and fills the provider's pools */
    if (argc > 2)
        between = argv[2];
    if (strcmp(between, "cancel") == 0)
        cancel_a_receive();
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        long before = registrations(), both;

        if (argc > 1 && strcmp(argv[1], patterns[i].name) != 0)
            continue;
        run(&patterns[i], MESSAGES);
        long made = registrations() - before;
        MPI_Allreduce(&made, &both, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0)
            printf("%s %ld\n", patterns[i].name, both);
    }
    MPI_Finalize();
    return 0;
}
