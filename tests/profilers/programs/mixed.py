"""Two ranks, twelve steps, and calls of every common kind. mixed.c makes the same ones."""

import subprocess
import time
from array import array

from mpi4py import MPI

import mpiperf

comm = MPI.COMM_WORLD
other = 1 - comm.rank
one, got, two, more = (array("d", [1] * n) for n in (1, 1, 2, 2))
halves = ([1, 1], [0, 1])

for step in mpiperf.steps(12):
    with mpiperf.region("sum"):
        comm.Allreduce(MPI.IN_PLACE, one, MPI.MAX)
        with mpiperf.region("work"):
            until = time.process_time() + 0.01  # samplers need something to find
            while time.process_time() < until:
                sum(range(10_000))
    with mpiperf.region("swap"):
        MPI.Request.Waitall([comm.Irecv(got, other), comm.Isend(one, other)])
        comm.Sendrecv(one, other, recvbuf=got, source=other)
        comm.Alltoallv([two, halves], [more, halves])
        comm.Ialltoall(two, more).Wait()
    if step < 3:
        comm.Recv(got, 0) if comm.rank else comm.Send(one, 1)
comm.Bcast(one)
comm.Barrier()

# A preloaded tool must not take a child for rank 0.
subprocess.run(["true"], check=True)
