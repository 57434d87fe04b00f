"""Where ranks are asked to go, and whether they went there."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Layout:
    """binding: "packed" or "spread" over sockets; "none" when oversubscribed."""

    ranks: int
    ranks_per_node: int
    threads: int = 1
    binding: str = "packed"
    emulated_nodes: int = 0

    @property
    def nodes(self) -> int:
        return -(-self.ranks // self.ranks_per_node)


def cores_here() -> int:
    """The physical cores that this process may use."""
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    files = [Path(topology.format(cpu)) for cpu in os.sched_getaffinity(0)]
    return len({file.read_text() if file.exists() else file for file in files})


def memory_here() -> int:
    """The bytes that a new program can have on this node."""
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    available = int(fields["MemAvailable"].split()[0]) * 1024
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and limit.read_text().strip().isdigit():
        return min(available, int(limit.read_text()))
    return available


def shared_cores(ranks: Sequence[Mapping[str, Any]]) -> str:
    """Names two ranks that may run on the same core, if there are any."""
    owners: dict[tuple[str, int], list[int]] = defaultdict(list)
    for rank, facts in enumerate(ranks):
        for core in facts["cores"]:
            owners[facts["host"], core].append(rank)
    for (host, core), sharers in owners.items():
        if len(sharers) > 1:
            return f"ranks {sharers[0]} and {sharers[1]} may both run on core {core} of {host}"
    return ""


def misplacement(layout: Layout, ranks: Sequence[Mapping[str, Any]]) -> str:
    """How the observed hosts and cores differ from the layout; "" if they do not."""
    hosts = Counter(facts["host"] for facts in ranks)
    if len(hosts) != layout.nodes or max(hosts.values()) != layout.ranks_per_node:
        seen = ", ".join(f"{count} on {host}" for host, count in hosts.items())
        return f"asked for {layout.nodes} node(s) of {layout.ranks_per_node} rank(s), got {seen}"
    if layout.binding == "none":
        return ""
    for rank, facts in enumerate(ranks):
        if len(facts["cores"]) < layout.threads:
            return f"rank {rank} got {len(facts['cores'])} core(s) for {layout.threads} threads"
    return shared_cores(ranks)
