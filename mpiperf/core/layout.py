"""Where ranks are asked to go, and where one went."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

LAYOUT_COLUMNS = ["ranks", "nodes", "ranks_per_node", "emulated_nodes", "threads", "binding"]


class Binding(StrEnum):
    PACKED = "packed"
    SPREAD = "spread"
    NONE = "none"  # the node is oversubscribed
    EXTERNAL = "external"  # someone else's launcher placed the ranks


@dataclass(frozen=True)
class Layout:
    """emulated_nodes: how many equal parts of one host stand in for nodes; 0 for real ones.

    pins: each rank's cores, as indices into its node's `physical_cores`; rank r takes entry
        r modulo their count. With none, the launcher packs the ranks.
    seen_nodes: the hosts of a finished run, which need not have been filled in order.
    """

    ranks: int
    ranks_per_node: int
    threads: int = 1
    binding: Binding = Binding.PACKED
    emulated_nodes: int = 0
    pins: tuple[tuple[int, ...], ...] = ()
    seen_nodes: int | None = None

    @property
    def nodes(self) -> int:
        """The real hosts."""
        if self.seen_nodes is not None:
            return self.seen_nodes
        return 1 if self.emulated_nodes else -(-self.ranks // self.ranks_per_node)

    @property
    def ranks_per_host(self) -> int:
        return self.ranks if self.emulated_nodes else self.ranks_per_node

    @property
    def cores(self) -> int:
        return self.ranks * self.threads

    @property
    def launcher_binds(self) -> bool:
        return self.binding != Binding.NONE and not self.pins

    def __str__(self) -> str:
        """For messages, as "8 ranks of 2 threads on 2 nodes (spread)"."""
        nodes, kind = self.emulated_nodes or self.nodes, "emulated " if self.emulated_nodes else ""
        text = "1 rank" if self.ranks == 1 else f"{self.ranks} ranks"
        text += f" of {self.threads} threads" if self.threads > 1 else ""
        text += f" on 1 {kind}node" if nodes == 1 else f" on {nodes} {kind}nodes"
        binding = "unbound" if self.binding == Binding.NONE else self.binding
        return text if self.binding == Binding.PACKED else f"{text} ({binding})"

    def columns(self) -> dict[str, Any]:
        """As a table or a file has it."""
        return {name: getattr(self, name) for name in LAYOUT_COLUMNS} | {
            "binding": str(self.binding)
        }

    @classmethod
    def from_columns(cls, row: Mapping[str, Any]) -> "Layout":
        return cls(
            row["ranks"],
            row["ranks_per_node"],
            row["threads"],
            Binding(row["binding"]),
            row["emulated_nodes"],
            seen_nodes=row["nodes"],
        )


@dataclass(frozen=True)
class Placement:
    """Where one rank ran.

    cores, first_cores: the CPUs of its mask, at its end and at its start.
    bound: an entry for each physical core in that mask, the first of the core's CPUs.
    free_cores: the physical cores that it was given to pin itself among.
    """

    host: str
    cores: Sequence[int]
    first_cores: Sequence[int] = ()
    bound: Sequence[int] = ()
    free_cores: int = 0
