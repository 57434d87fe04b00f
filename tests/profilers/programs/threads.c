/* Three waves of four threads, each of which marks and calls MPI as fast as it can. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

#include "mpiperf.h"

static void *work(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "worker %d", *(int *)number);
    for (int call = 0; call < 5000; call++) {
        mpiperf_begin(name);
        MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
        mpiperf_end(name);
    }
    return NULL;
}

int main(void)
{
    int provided, numbers[4] = {0, 1, 2, 3};
    pthread_t threads[4];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    for (int wave = 0; wave < 3; wave++) {
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, &numbers[i]);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    mpiperf_begin("main");
    MPI_Barrier(MPI_COMM_WORLD);
    mpiperf_end("main");
    MPI_Finalize();
    return provided != MPI_THREAD_MULTIPLE;
}
