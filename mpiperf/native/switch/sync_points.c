/* Steps for a program that has no marks.

   A sync point is a blocking collective on a communicator that spans the world. All ranks count the same
   sync points, and MPI lets any collective synchronise, so they may all wait there. A pilot records the
   sync points; later runs are told at which of them a step begins.

   Sync points may be far apart. So the pilot also records the passes of the sites that send or receive.
   At one which all ranks pass alike they cannot wait, but they can switch a tool. */
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload.h"
#include "records.h"

#define RECORD_VARIABLE "MPIPERF_SYNC_POINTS_TO"
#define LOOP_VARIABLE "MPIPERF_SYNC_POINTS"
#define MAX_RECORDED (1 << 20)
#define SITES 4096 /* a page, within which an address is the same in every launch */
enum { STEP, END_STEPS }; /* as in mpiperf.h */

static char record_to[4096];
static SyncPoint *sync_points;
static Pass *passes;
static struct { double count, signature, ns; } *sites;
static int64_t count, pass_count, collectives, next_step = -1, period, steps_left;
static int step_site = -1; /* if steps begin at a site, and not at sync points */
static int started, world_size, threads;
static void (*mark)(int, const char *, size_t);

PER_THREAD int is_main, inside; /* a Fortran or large-count call may go through the plain one */

__attribute__((constructor)) static void load_sync_points(void)
{
    const char *path = getenv(RECORD_VARIABLE), *loop = getenv(LOOP_VARIABLE);
    if (!process_is_rank()) return;
    is_main = 1;
    if (path) snprintf(record_to, sizeof record_to, "%s", path);
    if (path) passes = pages(MAX_RECORDED * sizeof *passes), sites = pages(SITES * sizeof *sites);
    if (loop) sscanf(loop, "%ld %ld %ld %d", &next_step, &period, &steps_left, &step_site);
}

static int64_t recorded(int64_t made) { return made < MAX_RECORDED ? made : MAX_RECORDED; }

AT_FINALIZE(save_sync_points)
{
    Agreement all = {count, -count, threads, recorded(pass_count)};
    SiteSpread *widest = pages(SITES * sizeof *widest);
    double offset = align_clock().offset;
    for (int at = 0; at < SITES; at++) {
        double mean = sites[at].count ? sites[at].ns / sites[at].count + offset : 0;
        widest[at] = (SiteSpread){sites[at].signature, -sites[at].signature, mean, -mean};
    }
    int rank;
    PMPI_Allreduce(MPI_IN_PLACE, &all, 3, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
    PMPI_Allreduce(MPI_IN_PLACE, widest, 4 * SITES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank) return MPI_SUCCESS;
    FILE *file = fopen(record_to, "w");
    if (file) {
        fwrite(&all, sizeof all, 1, file);
        fwrite(widest, sizeof *widest, SITES, file);
        fwrite(passes, sizeof *passes, all.passes, file);
        fwrite(sync_points, sizeof *sync_points, recorded(count), file);
    }
    if (!file || ferror(file) || fclose(file)) process_fail_to_save(record_to);
    return MPI_SUCCESS;
}

static int spans_world(MPI_Comm comm)
{
    int size = 0, is_inter = 0;
    if (comm == MPI_COMM_WORLD) return 1;
    if (comm == MPI_COMM_NULL) return 0;
    if (!world_size) PMPI_Comm_size(MPI_COMM_WORLD, &world_size);
    PMPI_Comm_size(comm, &size);
    if (size == world_size) PMPI_Comm_test_inter(comm, &is_inter);
    return size == world_size && !is_inter;
}

static void begin_step(void)
{
    if (!mark) {
        /* A Python rank has named its own clock by now. */
        void *clock = dlopen(getenv("MPIPERF_MARKS"), RTLD_NOW);
        mark = clock ? dlsym(clock, "mpiperf_mark_1") : NULL;
        if (!mark) process_fail("could not load mpiperf's clock: %s.", dlerror());
    }
    next_step = steps_left ? next_step + period : -1;
    mark(steps_left-- ? STEP : END_STEPS, NULL, 0);
}

static __attribute__((noinline)) void pass(int site)
{
    if (!is_main) return;
    if (site == step_site && count++ == next_step) begin_step();
    if (!passes) return;
    int64_t now = now_ns();
    sites[site].count++, sites[site].ns += now;
    sites[site].signature += 1 + (mixed(collectives) >> 12);
    if (pass_count < MAX_RECORDED) passes[pass_count++] = (Pass){site, now};
}

static inline void approach(int call, void *address)
{
    int site = ((Word)address + 61 * call) % SITES;
    if (passes || site == step_site) pass(site);
}

/* `detail` tells apart calls that share a return address, as all of mpi4py's do. */
static __attribute__((noinline)) void meet(MPI_Comm comm, int call, void *site, int detail)
{
    static int checked;
    if (inside || (!record_to[0] && next_step < 0)) return;
    if (!checked) require_own_mpi(), checked = 1;
    collectives += is_main;
    if (!spans_world(comm)) { approach(call, site); return; }
    if (!__atomic_exchange_n(&started, 1, __ATOMIC_RELAXED)) {
        unsetenv(RECORD_VARIABLE), unsetenv(LOOP_VARIABLE); /* its children are not ranks */
        if (record_to[0]) sync_points = pages(MAX_RECORDED * sizeof *sync_points), at_finalize(save_sync_points);
    }
    if (!is_main) { threads = 1; return; }
    if (step_site >= 0) return;
    if (sync_points && count < MAX_RECORDED)
        sync_points[count] = (SyncPoint){(Word)site ^ (Word)detail << 40, call, now_ns()};
    if (count++ == next_step) begin_step();
}

#ifdef MPI_ABI_VERSION /* it has no MPI_Fint */
#define FORTRAN_COMM(handle) PMPI_Comm_fromint(*(int *)handle)
#else
#define FORTRAN_COMM(handle) PMPI_Comm_f2c(*(MPI_Fint *)handle)
#endif

#define WRAPPER(number, symbol, parameters)                 \
    EXPORT Word sync_point_##number parameters __asm__(symbol);   \
    Word sync_point_##number parameters

/* It ends in a jump, so that a tool behind it finds the program's own return address. */
#define PLAIN_SYNC_POINT(number, symbol, parameters, arguments, comm, call, detail)       \
    OPTIMISED WRAPPER(number, symbol, parameters)                                    \
    {                                                                               \
        static Word (*next) parameters;                                             \
        if (!next) next = next_definition(symbol);                                  \
        meet(comm, call, __builtin_return_address(0), detail);                      \
        return next arguments;                                                      \
    }

#define PASSAGE(number, symbol, parameters, arguments, call)                        \
    OPTIMISED WRAPPER(number, symbol, parameters)                                    \
    {                                                                               \
        static Word (*next) parameters;                                             \
        if (!next) next = next_definition(symbol);                                  \
        approach(call, __builtin_return_address(0));                                \
        return next arguments;                                                      \
    }

#define OUTER_SYNC_POINT(number, symbol, parameters, arguments, comm, call, detail)       \
    WRAPPER(number, symbol, parameters)                                             \
    {                                                                               \
        static Word (*next) parameters;                                             \
        if (!next) next = next_definition(symbol);                                  \
        meet(comm, call, __builtin_return_address(0), detail);                      \
        inside++;                                                                   \
        Word error = next arguments;                                                \
        inside--;                                                                   \
        return error;                                                               \
    }
