/* A stand-in for FPMPI, which has no package. Like FPMPI, it wraps only the plain MPI_Allreduce,
   and writes a report in that layout at MPI_Finalize. FAULT makes it go wrong. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int calls;

static int faulty(const char *fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }

int MPI_Allreduce(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    calls++;
    return PMPI_Allreduce(from, to, count, type, op, comm);
}

static void report(FILE *file, int ranks)
{
    if (faulty("empty")) return;
    if (faulty("foreign")) { fputs("Dear reader,\n", file); return; }
    fprintf(file, "MPI Routine Statistics (FPMPI2)\nProcesses:\t%d\nExecute time:\t1\n", ranks);
    if (calls) fprintf(file, "MPI_Allreduce : %d 0.001\n\nMPI_Allreduce:\n", calls);
    if (calls) fprintf(file, "\tCalls : %d %d [ 0]\n\tTime : 0.001 0.001 [ 0]\n", calls, calls);
    if (!faulty("truncated")) fputs("\nSummary of target processes\n", file);
}

int MPI_Finalize(void)
{
    int rank, ranks;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank == 0 && !faulty("silent")) {
        FILE *file = fopen(getenv("FPMPI_FILENAME"), "w");
        report(file, ranks);
        fclose(file);
    }
    int status = PMPI_Finalize();
    if (faulty("crash")) {
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    return status;
}
