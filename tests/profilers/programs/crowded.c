/* crowded KIND [STEPS [KB]]: ranks that communicate in some way, and slow each other by a known rule.

   In a step, `contended` takes 2 ms for each rank of the node that is computing, and `steady` 2 ms.
   In the kinds `long-step` and `long-phase`, `contended` does the work of 50 steps at once.
   In `late-step` it works only once in 1000 steps, for half as long as those take.
   The kind `set-up` begins with another loop, which has 3 s of `steady` alone.
   In `two-phases`, loops of each function alone take turns, 1.2 s long on a full node of 2 ranks. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile int *shared; /* the ranks that are computing; then a count for each rank */
static int rank, size, sleeps;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

#define SPIN() for (volatile int spin = 0; spin < 2000; spin++) continue

static __attribute__((noinline)) void contended(int steps)
{
    for (double left = 0.002 * steps, last = now(); left > 0;) {
        if (sleeps) usleep(200);
        else SPIN();
        double time = now();
        left -= (time - last) / shared[0], last = time;
    }
}

static __attribute__((noinline)) void steady(void)
{
    double end = now() + 0.002;
    if (sleeps) usleep(2000);
    while (now() < end) SPIN();
}

static void compute(int contended_steps)
{
    __sync_fetch_and_add(shared, 1);
    contended(contended_steps), steady();
    __sync_fetch_and_sub(shared, 1);
}

static void *exchange(void *value)
{
    MPI_Sendrecv_replace(value, 1, MPI_INT, (rank + 1) % size, 0, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void serve(long steps)
{
    MPI_Status status;
    int more = 1;
    for (long left = steps, workers = size - 1; !rank && workers; workers -= !more) {
        MPI_Recv(&more, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
        more = left-- > 0;
        MPI_Send(&more, 1, MPI_INT, status.MPI_SOURCE, 0, MPI_COMM_WORLD);
    }
    while (rank && more) {
        compute(1);
        MPI_Sendrecv_replace(&more, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    const char *kind = argv[1];
    long steps = argc > 2 ? atol(argv[2]) : 1000000000;
    int bytes = argc > 3 ? 1000 * atoi(argv[3]) : 0, level, unit, one = 1, value = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, before = (rank + size - 1) % size;
    char *sent = calloc(size, bytes + 1), *got = calloc(size, bytes + 1);
    sleeps = getenv("SLEEPS") != NULL;

    MPI_Comm node, backwards;
    MPI_Win memory, counter;
    MPI_Aint room;
    MPI_Request requests[2];
    int *count;
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank % 2, &backwards); /* the even ranks, and then the odd */
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Win_allocate_shared(4096, 1, MPI_INFO_NULL, node, &count, &memory);
    MPI_Win_shared_query(memory, 0, &room, &unit, &shared);
    memset(count, 0, 4096);
    int is_one_sided = !strcmp(kind, "one-sided");
    if (is_one_sided) MPI_Win_allocate(sizeof *count, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &count, &counter);
    MPI_Recv_init(got, bytes, MPI_BYTE, before, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(sent, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Barrier(MPI_COMM_WORLD);

    for (int pass = 0; !strcmp(kind, "set-up") && pass < 1500; pass++)
        steady(), MPI_Allreduce(&one, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    while (!strcmp(kind, "two-phases")) {
        for (int pass = 0; pass < 300; pass++) {
            __sync_fetch_and_add(shared, 1), contended(1), __sync_fetch_and_sub(shared, 1);
            MPI_Barrier(MPI_COMM_WORLD);
        }
        for (int pass = 0; pass < 600; pass++) steady(), MPI_Allreduce(&one, &value, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    if (!strcmp(kind, "master")) serve(steps), steps = 0;
    for (long step = 1; step <= steps; step++) {
        int is_long = step % 50 == 0;
        if (!strcmp(kind, "late-step")) compute(step % 1000 ? 0 : 250);
        else compute(strncmp(kind, "long-", 5) ? 1 : 50 * is_long);
        if (!strcmp(kind, "long-phase") && is_long) {
            MPI_Allreduce(&one, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        } else if (!strcmp(kind, "ring")) {
            MPI_Sendrecv(sent, bytes, MPI_BYTE, next, 0, got, bytes, MPI_BYTE, before, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else if (!strcmp(kind, "reordered")) {
            int own;
            MPI_Comm_rank(backwards, &own);
            MPI_Sendrecv(sent, bytes, MPI_BYTE, own ^ 1, 0, got, bytes, MPI_BYTE, own ^ 1, 0, backwards, MPI_STATUS_IGNORE);
        } else if (!strcmp(kind, "all-to-all")) {
            MPI_Alltoall(sent, bytes, MPI_BYTE, got, bytes, MPI_BYTE, MPI_COMM_WORLD);
        } else if (!strcmp(kind, "polls")) {
            MPI_Startall(2, requests);
            for (int done = 0; !done;) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
        } else if (is_one_sided) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, counter);
            MPI_Fetch_and_op(&one, &value, MPI_INT, 0, 0, MPI_SUM, counter);
            MPI_Win_unlock(0, counter);
        } else if (!strcmp(kind, "threads")) {
            pthread_t thread;
            pthread_create(&thread, NULL, exchange, &value), pthread_join(thread, NULL);
        } else if (!strcmp(kind, "flags")) {
            for (shared[1 + rank] = step; shared[1 + next] < step;) usleep(50);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }

    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    if (is_one_sided) MPI_Win_free(&counter);
    MPI_Win_free(&memory);
    return MPI_Finalize();
}
