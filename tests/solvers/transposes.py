"""Run on several ranks: every transpose of awkward shapes, against slices of the whole array."""

from itertools import permutations, product

import numpy as np
from mpi4py import MPI

from mpiperf_solvers import decomposition
from mpiperf_solvers.decomposition import Transpose, block

comm = MPI.COMM_WORLD


def mine(whole, axis):
    part = block(whole.shape[axis], comm.size, comm.rank)
    return whole[(slice(None),) * axis + (part,)].copy()


checked = 0
shapes = [(7, 8, 9), (2, 5, 1, 4)]  # the second leaves some ranks with nothing
for limit, shape, dtype in product([2**31 - 1, 5], shapes, [complex, np.float32]):
    decomposition.MAX_COUNT = limit
    whole = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    for before, after in permutations(range(len(shape)), 2):
        move = Transpose(comm, shape, before, after)
        source, target = mine(whole, before), np.zeros(move.target_shape, dtype)
        move.bind(source, target)()
        np.testing.assert_array_equal(target, mine(whole, after))

        call = move.exchange(source.reshape(-1), target.reshape(-1))
        assert call.func.__name__ == ("Alltoallw" if limit == 5 else "Alltoallv")
        for _, (counts, starts), types in call.args:
            assert max(counts + starts) <= limit
            if limit == 5:
                contents = [kind.decode()[2] for kind in types if kind.size]
                assert all(max(c["blocklengths"]) <= limit for c in contents)
        checked += 1
if comm.rank == 0:
    print(checked)
