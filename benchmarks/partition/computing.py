"""Whether `partition` is right about computing. It needs idle cores, and is meant for 16.

Each program's answer is held against jobs in which only so many ranks exist, each with the same
work as before (see alone.py). Targets: within 10% for a large triad, HPCG, LULESH, CoMD,
Klein-Gordon and gyro; and for a triad that fits the cache, that or a bound.

--proxies names a folder with MPI builds of hpcg, lulesh and comd. LULESH needs a cube of ranks.
"""

import argparse
import json
import math
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import alone
import numpy as np
from scipy.stats import binom

TRIAD = Path(__file__).absolute().with_name("triad.c")
APPS = {
    "klein-gordon": {"fft": "slab", "n": 96, "steps": 100_000},
    "gyro": {"case": "small", "steps": 100_000},
}


def comd(ranks):
    sides = [1, 1, 1]
    for doubling in range(round(math.log2(ranks))):
        sides[doubling % 3] *= 2
    cells = " ".join(f"-{a} {n} -{b} {12 * n}" for a, b, n in zip("ijk", "xyz", sides, strict=True))
    return f"comd {cells} -N 1000000 -n 1"


COMMANDS = {
    "large-triad": lambda ranks: "triad 192",
    "small-triad": lambda ranks: "triad 10",
    "hpcg": lambda ranks: "hpcg 48 48 48 --rt=3600",
    "lulesh": lambda ranks: "lulesh -s 40 -i 1000000 -q",
    "comd": comd,
}
ALLREDUCES = {"hpcg": 3, "comd": 2}  # in a step


def command(folder, name, ranks, args):
    if name in APPS:
        return [sys.executable, alone.__file__, name, json.dumps(APPS[name])]
    first, *rest = shlex.split(COMMANDS[name](ranks))
    return [str((folder if first == "triad" else args.proxies.absolute()) / first), *rest]


def partition(folder, name, ranks, args):
    """The levels below a full node."""
    if name in APPS:
        params = "".join(f"params.{key} = {json.dumps(one)}\n" for key, one in APPS[name].items())
        program = f'app = "{name}"\nscaling = "copies"\n{params}'
    else:
        program = f"command = {json.dumps(command(folder, name, ranks, args))}\n"
    (file := folder / "deck" / f"{name}.toml").parent.mkdir(exist_ok=True)
    keys = f'ranks = {ranks}\nbinding = "spread"\nbudget = {args.budget}'
    file.write_text(f"{keys}\n{program}[partition]\n")
    argv = [sys.executable, "-m", "mpiperf", "study", file, "-o", name, "--json"]
    done = subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)["partition"][1:]


def median_interval(values):
    """At least 95%, from the order alone. A median, since a few of HPCG's steps are self-tests."""
    ordered, outside = np.sort(values), max(0, int(binom.ppf(0.025, len(values), 0.5)) - 1)
    return np.median(ordered), ordered[outside], ordered[-1 - outside]


def compare(folder, name, args):
    ranks = round(args.ranks ** (1 / 3) - 0.49) ** 3 if name == "lulesh" else args.ranks
    began = time.monotonic()
    rows = partition(folder, name, ranks, args)
    yield f"on {ranks} ranks, in {time.monotonic() - began:.0f} s"

    rows = [row for row in rows if name != "lulesh" or row["ranks_per_node"] == 1]
    counts = [ranks, *(row["ranks_per_node"] for row in rows)]
    commands = {count: command(folder, name, count, args) for count in counts}
    step = ("Barrier", 1) if name in APPS else ("Allreduce", ALLREDUCES.get(name, 1))
    times_s = alone.step_times_s(folder, commands, step, args.seconds)
    np.savetxt(folder / f"{name}-alone.txt", times_s, header=str(counts))
    for row, own_s in zip(rows, times_s.T[1:], strict=True):
        true = median_interval(own_s / times_s[:, 0])
        said = "no figure"
        if row["computing_low"] is not None:
            said = (
                "{computing:.2f} ({computing_low:.2f} to {computing_high:.2f}), by tokens alone "
                "{measured:.2f}".format(**row)
                + (", a bound" if row["is_bound"] else "")
                + f", {100 * (row['computing'] / true[0] - 1):+.0f}% off"
            )
        really = "really alone {:.2f} ({:.2f} to {:.2f})".format(*true)
        yield f"{row['ranks_per_node']:3} on a node: {really}; partition {said}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=[*COMMANDS, *APPS])
    parser.add_argument("--ranks", type=int, default=16)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--seconds", type=float, default=15, help="for the ranks really alone")
    parser.add_argument("--proxies", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder for the studies")
    args = parser.parse_args()
    chosen = args.only or [
        n for n in (*COMMANDS, *APPS) if args.proxies or n in APPS or "triad" in n
    ]

    with tempfile.TemporaryDirectory() as scratch:
        (where := (args.keep or Path(scratch)).absolute()).mkdir(parents=True, exist_ok=True)
        subprocess.run(["mpicc", "-O3", TRIAD, "-o", where / "triad"], check=True)
        for program in chosen:
            for line in compare(where, program, args):
                print(f"{program:13}{line}", flush=True)
