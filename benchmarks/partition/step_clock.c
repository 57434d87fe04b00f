/* A preload that shares no code with mpiperf. At the end of each step it appends the rank's time
   outside MPI so far, as a double, to $STEP_CLOCKS/PID. A step is $STEP_CALLS calls of $STEP_END. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double inside_s;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void count_towards_step(void)
{
    static FILE *file;
    static long calls;
    if (++calls % atoi(getenv("STEP_CALLS"))) return;
    if (!file) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d", getenv("STEP_CLOCKS"), getpid());
        file = fopen(path, "w");
    }
    double outside_s = now_s() - inside_s;
    fwrite(&outside_s, sizeof outside_s, 1, file), fflush(file);
}

/* No call here has over twelve arguments, and each fits a long. */
#define TWELVE(type) type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, type l
#define TIMED(name)                                                                                 \
    int MPI_##name(TWELVE(long))                                                                    \
    {                                                                                               \
        static int (*call)(TWELVE(long)), ends_step;                                                \
        if (!call) call = dlsym(RTLD_NEXT, "PMPI_" #name), ends_step = !strcmp(getenv("STEP_END"), #name); \
        double began_s = now_s();                                                                   \
        int error = call(TWELVE());                                                                 \
        inside_s += now_s() - began_s;                                                              \
        if (ends_step) count_towards_step();                                                        \
        return error;                                                                               \
    }

TIMED(Send) TIMED(Isend) TIMED(Recv) TIMED(Irecv) TIMED(Sendrecv) TIMED(Wait) TIMED(Waitall)
TIMED(Barrier) TIMED(Bcast) TIMED(Reduce) TIMED(Allreduce) TIMED(Alltoall) TIMED(Alltoallv) TIMED(Alltoallw)
