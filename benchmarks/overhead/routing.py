"""What the switching libraries add to an MPI call, with the tool on and off. Target: under 50 ns.

One rank calls MPI_Allreduce in bursts, behind a tool that only passes it on. The same burst,
straight to the MPI library, is subtracted. The longer the pause after a burst, the more of its
calls are timed. One that is timed reads the clock four times, so a reading is measured too.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from mpiperf.launch import library
from mpiperf.profilers.interface import Command
from mpiperf.profilers.switch import output
from mpiperf.profilers.switch.preloads import SWITCH_FILE, Preloads, Switch

TOOL = """
#include <mpi.h>
int MPI_Allreduce(const void *from, void *to, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    return PMPI_Allreduce(from, to, n, type, op, comm);
}
"""
PROGRAM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
void mpiperf_before_step(void) __attribute__((weak));
typedef __typeof__(&MPI_Allreduce) Call;

static int ticking(const void *from, void *to, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
#endif
}

static __attribute__((noinline)) double each_ns(Call call, int calls)
{
    int one = 1, sum;
    double begin = MPI_Wtime();
    for (int at = 0; at < calls; at++) call(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return (MPI_Wtime() - begin) * 1e9 / calls;
}

int main(int argc, char **argv)
{
    enum { CALLS = 200 };
    MPI_Init(NULL, NULL);
    Call plain = dlsym(dlopen(argv[2], RTLD_LAZY), "PMPI_Allreduce");
    for (int step = 0; step < 402; step++) {
        mpiperf_before_step();
        double added = each_ns(MPI_Allreduce, CALLS) - each_ns(plain, CALLS);
        double end = MPI_Wtime() + CALLS * 1e-6 * atof(argv[1]);
        if (step) printf("%f %f\n", added, each_ns(ticking, CALLS));
        while (MPI_Wtime() < end) {}
    }
    return MPI_Finalize();
}
"""
APART_US = (0, 1, 3, 20)

if __name__ == "__main__":
    mpi = library.of_python()
    preloads = Preloads(switch=Switch(seed=1, slot_steps=1))
    preloads.build(mpi)
    with tempfile.TemporaryDirectory() as name:
        folder, mpicc = Path(name), next(mpi.programs("mpicc"))
        for file, source, flags in ("tool", TOOL, ["-shared"]), ("program", PROGRAM, []):
            words = [mpicc, "-O2", "-fPIC", *flags, "-o", folder / file, "-x", "c", "-", "-ldl"]
            subprocess.run(words, input=source, text=True, check=True)
        for apart_us in APART_US:
            command = Command((str(folder / "program"), str(apart_us), str(mpi.library)))
            command = preloads.wrap(command.with_preload(folder / "tool"), mpi, folder)
            env = {**os.environ, **command.env, "MPIPERF_RECORD": name}
            done = subprocess.run(command.argv, env=env, stdout=subprocess.PIPE, check=True)
            on = output.read(folder / SWITCH_FILE, True).slots["on"]
            added, tick = np.array(done.stdout.split(), float).reshape(-1, 2)[: len(on)].T
            print(
                f"a call in {apart_us:2} µs: {np.median(added[on]):5.1f} ns on, "
                f"{np.median(added[~on]):5.1f} ns off; a clock reading {np.median(tick):.1f} ns"
            )
