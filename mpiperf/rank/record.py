"""Read back what one rank left in the spool."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import device_record
from .job import rank_file

# The structs of marks.c; times are in ns.
_STEP = np.dtype(
    [("begin", "i8"), ("end", "i8"), ("loop", "i4"), ("turn", "i4"), ("counted", "i4"), ("", "i4")]
)
_SAMPLE = np.dtype(
    [("step", "i4"), ("region", "i4"), ("calls", "i8"), ("time", "i8"), ("self", "i8")]
)
_SUMMARY = ("loop_begin_ns", "loop_end_ns", "unstored_steps", "foreign_marks")


@dataclass(frozen=True)
class Record:
    """One rank's facts. Its samples stay on disk until they are asked for."""

    spool: Path
    rank: int
    facts: dict[str, Any]

    @classmethod
    def load(cls, spool: Path, rank: int) -> "Record":
        facts = json.loads(rank_file(spool, rank, "exit").read_text())
        if (inner := rank_file(spool, rank, "facts")).exists():
            facts |= json.loads(inner.read_text())
        if (summary := rank_file(spool, rank, "summary")).exists():
            facts |= dict(zip(_SUMMARY, np.fromfile(summary, "i8").tolist(), strict=True))
        return cls(spool, rank, facts | device_record.facts(spool, rank))

    @property
    def marked(self) -> bool:
        return "loop_begin_ns" in self.facts

    @property
    def lags(self) -> device_record.Lags | None:
        """How far the rank's GPU ran behind it, if it used one."""
        return device_record.Lags(self.spool, self.rank) if "gpu" in self.facts else None

    def steps(self) -> np.ndarray:
        """On a GPU, these times and the samples' are those at which the work really ran."""
        host = self._array("steps", _STEP)
        return self.lags.steps(host) if self.lags else host

    def host_samples(self) -> np.ndarray:
        return self._array("samples", _SAMPLE)

    def samples(self) -> np.ndarray:
        """One row for each region and step in which it ran. Step -1 is outside all steps."""
        return self.lags.samples(self.host_samples()) if self.lags else self.host_samples()

    def regions(self) -> list[tuple[str, str]]:
        """Each region's name, and its parent's or ""."""
        if not self.marked:
            return []
        text = rank_file(self.spool, self.rank, "names").read_bytes().decode(errors="replace")
        fields = text.split("\0")[:-1]
        names = fields[1::2]
        return [
            (name, names[parent] if parent >= 0 else "")
            for name, parent in zip(names, map(int, fields[::2]), strict=True)
        ]

    def tables(self) -> dict[str, dict[str, np.ndarray]]:
        found = {}
        for number, name in enumerate(self.facts.get("tables", [])):
            with np.load(rank_file(self.spool, self.rank, f"table-{number}.npz")) as columns:
                found[name] = dict(columns)
        if self.lags:
            names = [name for name, _ in self.regions()]
            found |= self.lags.tables(self._array("steps", _STEP), self.host_samples(), names)
        return found

    def _array(self, suffix: str, dtype: np.dtype) -> np.ndarray:
        if not self.marked:
            return np.empty(0, dtype)
        return np.fromfile(rank_file(self.spool, self.rank, suffix), dtype)
