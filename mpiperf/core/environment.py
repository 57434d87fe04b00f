"""The environment variables that may change a program's speed."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

# These name a run's job, and say nothing about speed.
JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_ENCLOSING_ID", "JOB_ID")
THREAD_POOLS = tuple(f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA"))

# An allow-list, since the environment as a whole holds secrets.
RECORDED = (
    *("OMP_*", "*_NUM_THREADS", "MPI4PY_*", "OMPI_MCA_pml", "OMPI_MCA_btl*", "OMPI_MCA_coll*"),
    *("OMPI_MCA_mpi_*", "MPIR_CVAR_*", "I_MPI_PIN*", "I_MPI_FABRICS", "FI_PROVIDER", "UCX_TLS"),
    *("CUDA_VISIBLE_DEVICES", "SLURM_JOB_PARTITION", *JOB_VARIABLES, "LOADEDMODULES"),
    *(f"OMPI_MCA_{part}*" for part in ("pml", "mtl", "osc", "io", "smsc", "topo", "opal_cuda")),
    *("UCX_*", "FI_*", "PSM2_*", "PSM3_*", "HCOLL_*", "NCCL_*", "MPICH_*", "MV2_*", "MVP_*"),
    *("I_MPI_ADJUST_*", "I_MPI_SHM*", "I_MPI_OFI_*", "I_MPI_ASYNC_*", "I_MPI_TUNING_*"),
    *("KMP_*", "GOMP_*", "MKL_*", "OPENBLAS_*", "MALLOC_*", "GLIBC_TUNABLES", "LD_PRELOAD"),
)
_SECRET = ("*KEY*", "*TOKEN*", "*SECRET*", "*PASSW*")
# Recorded, but a scheduler, a launcher or the layout sets them again for each job.
_OF_THE_JOB = (
    *(*JOB_VARIABLES, *THREAD_POOLS, "SLURM_JOB_PARTITION", "CUDA_VISIBLE_DEVICES", "*_HOSTNAME"),
    *("OMPI_MCA_mpi_oversubscribe", "I_MPI_PIN_INFO", "I_MPI_PIN_MAPPING", "I_MPI_PIN_UNIT"),
    *("MV2_COMM_WORLD_*", "MV2_NODE_ID", "MV2_NUM_NODES_IN_JOB"),
)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def recorded(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in sorted(environment.items())
        if matches(name, RECORDED) and not matches(name, _SECRET)
    }


def settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Of the recorded variables, those that two runs must share to be samples of one thing."""
    return {name: value for name, value in environment.items() if not matches(name, _OF_THE_JOB)}
