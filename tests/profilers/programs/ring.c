/* The same calls and marks as ring.F90. Its argument is the number of steps. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpiperf.h"

int main(int argc, char **argv)
{
    int rank, size, counts[8], displs[8], bytes[8];
    double total = 0, out[8] = {0}, in[100], *base;
    MPI_Datatype types[8];
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Message message;
    MPI_File file;
    MPI_Win win;
    MPI_Comm world;

    MPI_Init(&argc, &argv);
    world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    for (int i = 0; i < size; i++)
        counts[i] = 1, displs[i] = i, bytes[i] = 8 * i, types[i] = MPI_DOUBLE;

    mpiperf_begin("set-up");
    MPI_Win_allocate(8, 8, MPI_INFO_NULL, world, &base, &win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_File_open(world, "ring.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, 16 * rank, out, 2, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    mpiperf_end("set-up");

    for (int step = 0; step < atoi(argv[1]); step++) {
        mpiperf_step();
        mpiperf_begin("halo");
        MPI_Isend(out, 3, MPI_DOUBLE, right, 0, world, &requests[0]);
        MPI_Isend(out, 4, MPI_DOUBLE, right, 1, world, &requests[1]);
        MPI_Recv(in, 100, MPI_DOUBLE, left, 0, world, MPI_STATUS_IGNORE);
        MPI_Mprobe(left, 1, world, &message, &status);
        MPI_Mrecv(in, 100, MPI_DOUBLE, &message, &status);
        mpiperf_begin("wait");
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        usleep(1000);
        mpiperf_end("wait");
        mpiperf_end("halo");

        double tag = status.MPI_TAG;
        MPI_Allreduce(MPI_IN_PLACE, &tag, 1, MPI_DOUBLE, MPI_SUM, world);
        total += tag;
        MPI_Alltoallv(out, counts, displs, MPI_DOUBLE, in, counts, displs, MPI_DOUBLE, world);
        MPI_Alltoallw(out, counts, bytes, types, in, counts, bytes, types, world);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_DOUBLE, world);
        MPI_Ibcast(in, 5, MPI_DOUBLE, 0, world, &requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
    mpiperf_end_steps();

    MPI_Pcontrol(0);
    MPI_Barrier(world);
    MPI_Pcontrol(1);
    MPI_Barrier(world);
#if MPI_VERSION >= 4
    MPI_Bcast_c(in, 6, MPI_DOUBLE, 0, world);
#else
    MPI_Bcast(in, 6, MPI_DOUBLE, 0, world);
#endif
    if (rank == 0) printf("total %.0f\n", total);
    return MPI_Finalize();
}
