/* stalls KIND SECONDS: an unmarked program that is quiet in some way for so long. */
#include <locale.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void compute(time_t end)
{
    while (time(NULL) < end)
        for (volatile long count = 0; count < 100000000; count++) continue;
}

int main(int argc, char **argv)
{
    int rank, more = 1;
    setlocale(LC_ALL, "");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *kind = argv[1];
    time_t end = time(NULL) + atoi(argv[2]);

    if (!strcmp(kind, "deadlock")) {
        MPI_Recv(&more, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(kind, "one-computes")) {
        if (rank == 0) compute(end);
    } else if (!strcmp(kind, "one-works-on")) {
        MPI_Finalize();
        if (rank == 1) compute(end);
        return 0;
    } else if (!strcmp(kind, "steps")) {
        for (int step = 0; step < 100; step++) usleep(2000), MPI_Barrier(MPI_COMM_WORLD);
    } else {
        while (more) {
            if (!strcmp(kind, "sleeps")) usleep(200000);
            more = time(NULL) < end;
            MPI_Allreduce(MPI_IN_PLACE, &more, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return argc > 3 ? atoi(argv[3]) : 0;
}
