/* Steps of nothing but 8-byte Allreduces, for mpi_profiler.py. */
#include <mpi.h>
#include <stdlib.h>

#include "mpiperf.h"

int main(int argc, char **argv)
{
    double value = 1, sum;
    MPI_Init(&argc, &argv);
    int steps = atoi(argv[1]), calls = atoi(argv[2]);
    for (int step = 0; step < steps; step++) {
        mpiperf_step();
        for (int call = 0; call < calls; call++)
            MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    mpiperf_end_steps();
    return MPI_Finalize();
}
