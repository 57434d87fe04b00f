"""The preloaded libraries behind `mpi` and `trace`, and the one that forwards `_c` calls."""
