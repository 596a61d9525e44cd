/*
 * messages WAY...
 * For each way, rank 0 sends rank 1 a hundred large messages, which it checks. Prints how many real
 * registrations both made on the stand-in EFA device. The ways are those of support/buffers.h, and "varying"
 * for messages of varying length from one buffer.
 */
#include "tests/fakes/efa/efa.h"
#include "tests/programs/support/buffers.h"
#include "tests/programs/support/support.h"

#include <mpi.h>
#include <stdio.h>

/* EFA has the receiver read a message of 1 MiB or more. */
enum { MESSAGES = 100, SMALLEST = 1 << 20, LARGEST = 3 << 19 };

static void send_all(const char *way, int rank)
{
    const bool varies = strcmp(way, "varying") == 0;
    struct buffers buffers = {varies ? "fixed" : way, varies ? LARGEST : SMALLEST};

    for (int mark = 1; mark <= MESSAGES; mark++) {
        const int step = (mark * 37 + 13) % MESSAGES;
        const int length = SMALLEST + (varies ? step * ((LARGEST - SMALLEST) / MESSAGES) : 0);
        char *buffer = memset(next_buffer(&buffers), rank == 0 ? mark : 0, length);

        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            MPI_Send(buffer, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_MSG(all_bytes_are(buffer, length, mark), "%s: message %d is wrong", way, mark);
    }
}

int main(int argc, char **argv)
{
    const struct efa_counters *counters = efa_counters();
    int rank;

    EXPECT_MSG(counters, "the stand-in EFA device is not preloaded");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i < argc; i++) {
        const long before = counters->pins;
        long both;

        send_all(argv[i], rank);
        const long made = counters->pins - before;
        MPI_Allreduce(&made, &both, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0)
            printf("%s %ld\n", argv[i], both);
    }
    MPI_Finalize();
    return 0;
}
