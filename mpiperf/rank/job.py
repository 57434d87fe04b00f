"""What the ranks of one run are told, and where they answer.

The spool is a folder on a file system that all nodes share. It holds `job.json` and one set of
files for each rank, and is deleted once the run's HDF5 file is written.
"""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

# Stands for the rank's number in a command or an environment variable.
RANK = "%MPIPERF_RANK%"

# (rank, size) as each launcher announces them. Slurm's come last: they are also set for an
# mpirun inside an allocation.
_ANNOUNCEMENTS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PALS_RANKID", "PALS_NRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


@dataclass(frozen=True)
class Turns:
    """One arm's place in a block whose arms take turns."""

    block: str  # names the block's folder of FIFOs on each node
    arm: int
    arms: int
    seed: int
    mean_steps: int
    warm: bool


@dataclass(frozen=True)
class Job:
    ranks: int
    launcher: str  # for messages
    output: str  # the folder for a tool's own output
    threads: int = 1
    pins: tuple[tuple[int, ...], ...] = ()  # see Layout.pins
    app: str = ""  # "module:attribute"
    params: dict[str, Any] = field(default_factory=dict)
    tuning: str = ""
    hooks: tuple[str, ...] = ()
    regions: bool = False
    timeout_s: float | None = None
    turns: Turns | None = None
    options: dict[str, Any] = field(default_factory=dict)  # optional measurements, by name

    def save(self, spool: Path) -> None:
        write_json(spool / "job.json", asdict(self))

    @classmethod
    def load(cls, spool: Path) -> "Job":
        fields = json.loads((spool / "job.json").read_text())
        return cls(**{**fields, "turns": fields["turns"] and Turns(**fields["turns"])})


def announced_rank() -> tuple[int, int] | None:
    """(rank, size) if a launcher started this process."""
    for rank, size in _ANNOUNCEMENTS:
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    return None


def rank_file(spool: Path, rank: int, suffix: str) -> Path:
    return spool / f"rank-{rank}.{suffix}"


def write_json(path: Path, content: Any) -> None:
    """Write a file that a reader sees whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.uname().nodename}.{os.getpid()}")
    draft.write_text(json.dumps(content, indent=1))
    draft.replace(path)
