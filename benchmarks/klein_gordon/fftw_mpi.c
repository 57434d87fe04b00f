/* The Klein-Gordon step in C on FFTW-MPI: in place, transposed, FFTW_MEASURE, three grids.
 *
 * Usage: fftw_mpi N [WISDOM]. It speaks the protocol that contender.py describes.
 */
#include <complex.h>
#include <fftw3-mpi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double L = 3, dt = 0.001;
static ptrdiff_t n, half, planes, first_plane, rows, first_row;
static double *u, *k2;
static double complex *v, *v_old;
static fftw_plan forward, inverse;

static void cube(void)
{
    for (ptrdiff_t i = 0; i < planes * n * 2 * half; i++) u[i] = u[i] * u[i] * u[i];
}

static void update(void)
{
    const double scale = 1.0 / n / n / n, rate = 1 / (dt * dt);
    for (ptrdiff_t y = 0; y < rows; y++)
        for (ptrdiff_t x = 0; x < n; x++) {
            const ptrdiff_t at = (y * n + x) * half;
            double complex *restrict cubed = (double complex *)u + at;
            double complex *restrict now = v + at, *restrict old = v_old + at;
            const double across = 1 + k2[first_row + y] + k2[x];
            for (ptrdiff_t z = 0; z < half; z++) {
                const double w = across + k2[z];
                old[z] = 2 * now[z] - old[z] + (cubed[z] - w * now[z]) * (1 / (rate + w / 4));
                cubed[z] = old[z] * scale;
            }
        }
    double complex *newest = v_old;
    v_old = v, v = newest;
}

static void step(void)
{
    cube();
    fftw_execute(forward);
    update();
    fftw_execute(inverse);
}

static double gaussian(ptrdiff_t j) { return exp(-pow(M_PI * L * (2.0 * j / n - 1), 2)); }

static void fill_initial_field(void)
{
    double *g = calloc(2 * half, sizeof *g);
    for (ptrdiff_t j = 0; j < n; j++) g[j] = gaussian(j);
    for (ptrdiff_t x = 0; x < planes; x++)
        for (ptrdiff_t y = 0; y < n; y++)
            for (ptrdiff_t z = 0; z < 2 * half; z++)
                u[(x * n + y) * 2 * half + z] = 0.5 * g[first_plane + x] * g[y] * g[z];
    free(g);
}

static void set_up(int rank, const char *wisdom)
{
    half = n / 2 + 1;
    ptrdiff_t size = fftw_mpi_local_size_3d_transposed(n, n, half, MPI_COMM_WORLD, &planes,
                                                       &first_plane, &rows, &first_row);
    u = fftw_alloc_real(2 * size), v = fftw_alloc_complex(size), v_old = fftw_alloc_complex(size);
    if (wisdom && rank == 0) fftw_import_wisdom_from_filename(wisdom);
    fftw_mpi_broadcast_wisdom(MPI_COMM_WORLD);
    forward = fftw_mpi_plan_dft_r2c_3d(n, n, n, u, (fftw_complex *)u, MPI_COMM_WORLD,
                                       FFTW_MEASURE | FFTW_MPI_TRANSPOSED_OUT);
    inverse = fftw_mpi_plan_dft_c2r_3d(n, n, n, (fftw_complex *)u, u, MPI_COMM_WORLD,
                                       FFTW_MEASURE | FFTW_MPI_TRANSPOSED_IN);
    fftw_mpi_gather_wisdom(MPI_COMM_WORLD);
    if (wisdom && rank == 0) fftw_export_wisdom_to_filename(wisdom);

    k2 = calloc(n, sizeof *k2);
    for (ptrdiff_t j = 0; j < n; j++)
        if (2 * j != n) k2[j] = pow((2 * j < n ? j : j - n) / L, 2);
    fill_initial_field();
    fftw_execute(forward);
    memcpy(v, u, size * sizeof *v);
    memcpy(v_old, u, size * sizeof *v);
    fill_initial_field();
}

static double u_max(void)
{
    double most = -INFINITY;
    for (ptrdiff_t line = 0; line < planes * n; line++)
        for (ptrdiff_t z = 0; z < n; z++) most = fmax(most, u[line * 2 * half + z]);
    MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return most;
}

int main(int argc, char **argv)
{
    int rank, steps;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fftw_mpi_init();
    char baton[4096];
    snprintf(baton, sizeof baton, "%s/%d", getenv("BATONS"), rank);
    n = atol(argv[1]);
    set_up(rank, argc > 2 ? argv[2] : NULL);

    FILE *turns = fopen(baton, "r");
    while (fscanf(turns, "%d", &steps) == 1 && steps > 0) {
        step();
        MPI_Barrier(MPI_COMM_WORLD);
        double seconds = -MPI_Wtime();
        for (int i = 0; i < steps; i++) step();
        MPI_Barrier(MPI_COMM_WORLD);
        seconds += MPI_Wtime();
        if (rank == 0) printf("= %.9g\n", seconds / steps), fflush(stdout);
    }
    double most = u_max();
    if (rank == 0) printf("= %.17g\n", most), fflush(stdout);
    while (fgetc(turns) != EOF) {}
    MPI_Finalize();
}
