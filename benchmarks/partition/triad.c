/* triad MB: a = b + s c over so many megabytes on each rank, for ever, with one all-reduce a sweep. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    size_t count = atof(argv[1]) * 1e6 / (3 * sizeof(double));
    double *a = malloc(count * sizeof *a), *b = malloc(count * sizeof *b), *c = malloc(count * sizeof *c);
    for (size_t i = 0; i < count; i++) a[i] = 0, b[i] = 1, c[i] = 2;
    for (double scale = 1; scale > 0;) {
        for (size_t i = 0; i < count; i++) a[i] = b[i] + scale * c[i];
        MPI_Allreduce(&a[count / 2], &scale, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
        scale = 1 / scale;
    }
    return MPI_Finalize();
}
