/* The calls and regions of mixed.py. */
#include <mpi.h>
#include <time.h>

#include "mpiperf.h"

int main(int argc, char **argv)
{
    int rank, counts[] = {1, 1}, offsets[] = {0, 1};
    double one = 1, got, two[] = {1, 1}, more[2];
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(comm, &rank);
    int other = 1 - rank;

    for (int step = 0; step < 12; step++) {
        mpiperf_step();
        mpiperf_begin("sum");
        MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_DOUBLE, MPI_MAX, comm);
        mpiperf_begin("work");
        for (clock_t until = clock() + CLOCKS_PER_SEC / 200; clock() < until;) continue;
        mpiperf_end("work");
        mpiperf_end("sum");

        mpiperf_begin("swap");
        MPI_Irecv(&got, 1, MPI_DOUBLE, other, 0, comm, &requests[0]);
        MPI_Isend(&one, 1, MPI_DOUBLE, other, 0, comm, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        MPI_Sendrecv(&one, 1, MPI_DOUBLE, other, 0, &got, 1, MPI_DOUBLE, other, 0, comm, statuses);
        MPI_Alltoallv(two, counts, offsets, MPI_DOUBLE, more, counts, offsets, MPI_DOUBLE, comm);
        MPI_Ialltoall(two, 1, MPI_DOUBLE, more, 1, MPI_DOUBLE, comm, requests);
        MPI_Wait(requests, statuses);
        mpiperf_end("swap");

        if (step < 3 && rank) MPI_Recv(&got, 1, MPI_DOUBLE, 0, 0, comm, statuses);
        if (step < 3 && !rank) MPI_Send(&one, 1, MPI_DOUBLE, 1, 0, comm);
    }
    mpiperf_end_steps();
    MPI_Bcast(&one, 1, MPI_DOUBLE, 0, comm);
    MPI_Barrier(comm);
    return MPI_Finalize();
}
