"""Distributed 3-D FFTs. `options` says what is possible without MPI; `variants` builds one."""
