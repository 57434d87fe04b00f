"""The nodes that a study may use, and for how long: a scheduler's job, a host file or this host."""

import os
import re
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from ..core import InputError
from ..system.keys import read_text
from .layout import cores_here
from .site import Site, read_site, site_path

DEADLINE = "MPIPERF_DEADLINE"  # when the job will be killed, in seconds since 1970
_HOST = re.compile(r"(\w[\w.-]*)(?::(\d+)|.*?\s(?:slots|cpu)\s*=\s*(\d+))?(?:\s+[\w-]+\s*=\s*\S+)*")
_SIGNAL_LAG_S = 2.0
_ANSWER_S = 20


class AllocationSource(StrEnum):
    """Who gave the nodes."""

    HERE = ""  # this host alone
    HOSTFILE = "hostfile"
    FLUX = "flux"
    SLURM = "slurm"
    PBS = "pbs"
    LSF = "lsf"
    GRID_ENGINE = "grid engine"


# What each scheduler sets in a job. Flux is first, since it may run inside another's job.
_SIGNS = {
    AllocationSource.FLUX: ("FLUX_URI",),
    AllocationSource.SLURM: ("SLURM_JOB_ID", "SLURM_JOB_NUM_NODES"),
    AllocationSource.PBS: ("PBS_NODEFILE",),
    AllocationSource.LSF: ("LSB_MCPU_HOSTS",),
    AllocationSource.GRID_ENGINE: ("PE_HOSTFILE",),
}


@dataclass(frozen=True)
class Allocation:
    """hosts: the nodes' names, unless the launcher finds them itself.

    launcher: the site's choice.
    assumed: it is yet to be asked for, and will have as many nodes as the study needs.
    guessed_cores: nothing says how many cores its nodes have, so `cores` is this host's.
    confined: it is only some of this host's cores, as under `taskset`.
    resident_jobs: how many launches a node admits at once; None if the site does not say.
    """

    source: AllocationSource = AllocationSource.HERE
    nodes: int = 1
    cores: int = 1
    hosts: tuple[str, ...] = ()
    launcher: str = ""
    assumed: bool = False
    guessed_cores: bool = False
    confined: bool = False
    resident_jobs: int | None = None


def detect(hostfile: Path | None = None) -> Allocation:
    site = read_site(site_path())
    found = _of_scheduler()
    if hostfile:
        slots = read_hosts(hostfile)
        cores = min(slots.values()) if max(slots.values()) > 1 else found.cores
        source = found.source or AllocationSource.HOSTFILE
        found = Allocation(source, len(slots), cores, tuple(slots))
    if not found.source:
        return found  # a site's nodes and launcher are not those of its login node
    return replace(
        found,
        cores=site.cores_per_node or found.cores,
        launcher=site.launcher,
        # `flux run` gives a core to one job at a time, and queues the next.
        resident_jobs=site.resident_jobs or (1 if found.source == AllocationSource.FLUX else None),
    )


def assume(site: Site) -> Allocation:
    """The allocation that a job at this site will have."""
    cores, source = (
        site.cores_per_node,
        AllocationSource(site.scheduler or AllocationSource.HOSTFILE),
    )
    return Allocation(
        source,
        nodes=0,
        cores=cores or cores_here(),
        launcher=site.launcher,
        assumed=True,
        guessed_cores=not cores,
        resident_jobs=site.resident_jobs,
    )


def _scheduler() -> AllocationSource:
    inside = (source for source, names in _SIGNS.items() if all(map(os.environ.get, names)))
    return next(inside, AllocationSource.HERE)


def _of_scheduler() -> Allocation:
    env, source, cores = os.environ, _scheduler(), cores_here()
    match source:
        case AllocationSource.SLURM:
            counts = re.findall(r"(?:^|,)(\d+)", env.get("SLURM_JOB_CPUS_PER_NODE", ""))
            # Slurm may count hardware threads. Under salloc, this host is not one of the job's.
            here = [cores] if "SLURMD_NODENAME" in env or not counts else []
            fewest = min([*map(int, counts), *here])
            return Allocation(source, int(env["SLURM_JOB_NUM_NODES"]), fewest)
        case AllocationSource.FLUX:
            hosts = _flux_hosts()
        case AllocationSource.PBS:
            hosts = tuple(read_hosts(Path(env["PBS_NODEFILE"])))
        case AllocationSource.LSF:
            words = env["LSB_MCPU_HOSTS"].split()
            slots = dict(zip(words[::2], map(int, words[1::2]), strict=True))
            # A launch node comes with one slot, and is not for ranks.
            hosts = tuple(host for host in slots if slots[host] == max(slots.values()))
        case AllocationSource.GRID_ENGINE:
            slots = _grid_engine_slots(Path(env["PE_HOSTFILE"]))
            # Its nodes are shared unless asked for whole, so only the slots are ours.
            hosts, cores = tuple(slots), min(cores, *slots.values())
        case _:
            return Allocation(cores=cores, confined=len(os.sched_getaffinity(0)) != os.cpu_count())
    return Allocation(source, len(hosts), cores, hosts)


def _flux_hosts() -> tuple[str, ...]:
    question = ("flux", "hostlist", "--expand", "available")
    if not (hosts := _ask(*question).split()):
        raise InputError(
            f"FLUX_URI is set, and `{' '.join(question)}` names no node. Put a Flux that has that "
            "command on PATH, or unset FLUX_URI if this is no Flux job."
        )
    return tuple(dict.fromkeys(hosts))


def _grid_engine_slots(path: Path) -> Counter[str]:
    """A line has a host, its slots, a queue and a binding. A host has a line for each queue."""
    slots: Counter[str] = Counter()
    for line in filter(str.strip, read_text(path, "PE_HOSTFILE").splitlines()):
        if not (match := re.match(r"(\w[\w.-]*)\s+([1-9]\d*)(\s|$)", line)):
            raise InputError(f"PE_HOSTFILE ({path}) has {line!r}, and not a host and its slots.")
        slots[match[1]] += int(match[2])
    if not slots:
        raise InputError(f"PE_HOSTFILE ({path}) names no host: unset it if this is no job.")
    return slots


def read_hosts(path: Path) -> Counter[str]:
    """Each host's slots, from Hydra's or Open MPI's format, or from a name repeated."""
    slots: Counter[str] = Counter()
    for number, line in enumerate(read_text(path, "host file").splitlines(), 1):
        if not (entry := line.partition("#")[0].strip()):
            continue
        if not (match := _HOST.fullmatch(entry)) or int(match[2] or match[3] or 1) < 1:
            raise InputError(
                f"{path}, line {number}: {entry!r} is not a host. "
                "Give one on each line, as NAME, NAME:CORES or NAME slots=CORES."
            )
        slots[match[1]] += int(match[2] or match[3] or 1)
    if not slots:
        raise InputError(f"the host file {path} names no host: give one on each line.")
    return slots


def _ask(*argv: str) -> str:
    """The first line of a scheduler's answer; "" if it gives none."""
    with suppress(OSError, subprocess.TimeoutExpired):
        answer = subprocess.run(argv, capture_output=True, text=True, timeout=_ANSWER_S)
        return answer.stdout.partition("\n")[0].strip()
    return ""


def _ask_slurm(field: str) -> str:
    """A field of squeue for this job; "" if there is no such job, or no answer."""
    if _scheduler() != AllocationSource.SLURM:
        return ""
    job = f"--jobs={os.environ['SLURM_JOB_ID']}"
    return _ask("squeue", "--noheader", "--states=all", job, f"--format={field}")


def seconds_left() -> float | None:
    """How long until the scheduler ends this job; None if that is never, or unknown."""
    limits = []
    if text := os.environ.get(DEADLINE):
        if not text.isdecimal():
            raise InputError(f"{DEADLINE}={text}: give a time as `date +%s` prints it.")
        limits.append(int(text) - time.time())
    if match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", _ask_slurm("%L")):
        days, hours, minutes, seconds = (int(field or 0) for field in match.groups())
        limits.append(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    if (
        _scheduler() == AllocationSource.FLUX
        and (left := _ask("flux", "job", "timeleft")).isdecimal()
    ):
        limits.append(int(left))
    return min(limits, default=None)


def is_ending() -> bool:
    """After a launch has failed: whether the scheduler is ending the job, and so caused it.

    A scheduler may signal the ranks before us. Our own signal then arrives during the sleep.
    """
    if not _scheduler():
        return False
    time.sleep(_SIGNAL_LAG_S)
    return _ask_slurm("%T") not in ("", "RUNNING")
