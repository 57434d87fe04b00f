"""The preloaded library. It makes no MPI call."""

from ...native.build import Library

_PARTS = (
    *("guard", "objects", "tree", "gpu_idle", "pieces", "stack", "files", "calls"),
    *("signals", "accounts", "pacing", "timers", "lifetime"),
)
SAMPLER = Library(
    "sampler",
    tuple(f"sample/{part}.c" for part in _PARTS),
    # Binding at once keeps the loader out of the signal handler.
    flags=("-O2", "-static-libgcc", "-Wl,--wrap=dl_iterate_phdr,-z,now,--exclude-libs,ALL"),
)
