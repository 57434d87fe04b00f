/* What to add to a rank's clock to get rank 0's. */
#ifndef MPIPERF_ALIGNMENT_H
#define MPIPERF_ALIGNMENT_H

#include <mpi.h>
#include <stdint.h>
#include <sys/stat.h>

#include "clock.h"
#define ROUND_TRIPS 32

typedef struct { int64_t ns, offset, error; } Alignment;

/* The parent's reading lies within the round trip, so half of that bounds the error. */
static inline Alignment ask(int parent, MPI_Comm comm)
{
    Alignment best = {0, 0, INT64_MAX};
    for (int try = 0; try < ROUND_TRIPS; try++) {
        int64_t answer[2], sent = now_ns();
        PMPI_Send(answer, 0, MPI_INT64_T, parent, 0, comm);
        PMPI_Recv(answer, 2, MPI_INT64_T, parent, 0, comm, MPI_STATUS_IGNORE);
        int64_t half = (now_ns() - sent + 1) / 2;
        if (half + answer[1] < best.error)
            best = (Alignment){sent + half, answer[0] - (sent + half), half + answer[1]};
    }
    return best;
}

static inline void answer(int child, Alignment own, MPI_Comm comm)
{
    for (int try = 0; try < ROUND_TRIPS; try++) {
        int64_t reading[2];
        PMPI_Recv(reading, 0, MPI_INT64_T, child, 0, comm, MPI_STATUS_IGNORE);
        reading[0] = now_ns() + own.offset;
        reading[1] = own.error;
        PMPI_Send(reading, 2, MPI_INT64_T, child, 0, comm);
    }
}

/* The ranks that read one clock: those of a node, unless containers give them different ones. */
static inline MPI_Comm clock_sharers(void)
{
    MPI_Comm node, sharers;
    struct stat namespace;
    int colour = stat("/proc/self/ns/time", &namespace) ? 0 : namespace.st_ino & INT32_MAX;
    PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    PMPI_Comm_split(node, colour, 0, &sharers);
    PMPI_Comm_free(&node);
    return sharers;
}

/* Collective. One rank for each clock learns its offset down a binomial tree. */
static inline Alignment align_clock(void)
{
    Alignment own = {now_ns(), 0, 0};
    MPI_Comm sharers = clock_sharers(), leaders;
    int rank, size;
    PMPI_Comm_rank(sharers, &rank);
    PMPI_Comm_split(MPI_COMM_WORLD, rank ? MPI_UNDEFINED : 0, 0, &leaders);
    if (leaders != MPI_COMM_NULL) {
        PMPI_Comm_rank(leaders, &rank);
        PMPI_Comm_size(leaders, &size);
        for (int known = 1; known < size; known *= 2) {
            if (rank < known && rank + known < size) answer(rank + known, own, leaders);
            if (rank >= known && rank < 2 * known) own = ask(rank - known, leaders);
        }
        PMPI_Comm_free(&leaders);
    }
    PMPI_Bcast(&own, 3, MPI_INT64_T, 0, sharers);
    PMPI_Comm_free(&sharers);
    return own;
}

#endif
