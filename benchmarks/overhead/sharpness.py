"""How narrow an interval a minute gives for one tool, by `auto` and by whole launches.

Targets for `auto`: the whole cost to ±0.3% on 16 cores and ±0.5% on 2 shared ones (±1% there for
LAMMPS); the inside cost to a tenth of itself, or 0.02%. LAMMPS is Debian's, with its melt example.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MELT = Path("/usr/share/lammps/examples/melt/in.melt")


def lammps(folder, args):
    """LAMMPS makes collective calls only when it prints its energies."""
    cells = round((args.atoms / 4 * args.ranks) ** (1 / 3))
    text = args.melt.read_text().replace("0 10", f"0 {cells}")
    text = re.sub(r"(?m)^thermo\s.*", f"thermo {args.thermo}", text)
    (folder / "in.melt").write_text(re.sub(r"(?m)^run\s.*", f"run {2_000_000 // args.atoms}", text))
    return ["--", "lmp", "-in", "in.melt", "-log", "none"]


def klein_gordon(folder, args):
    return ["--set", "n=64", "--set", "fft=fused", "--set", "engine=fftw", "klein-gordon"]


def measure(program, method, args):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = f"-n {args.ranks} --profilers {args.tool} --method {method} --json".split()
        options += [
            "--budget",
            str(args.seconds),
            "-o",
            str(args.keep / method if args.keep else "out"),
        ]
        command = [sys.executable, "-m", "mpiperf", "overhead", *options, *program(folder, args)]
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    row = json.loads(done.stdout)["overhead"][0]
    line = f"{row['method']:9}{row['percent']:+6.2f} ± {(row['ci_high'] - row['ci_low']) / 2:.2f}%"
    if row["inside_percent"] is not None:
        half = (row["inside_high"] - row["inside_low"]) / 2
        line += f", inside {row['inside_percent']:.3f} ± {half:.3f}%"
    print(f"{line}; {row['blocks']} blocks in {time.monotonic() - began:.0f} s. {row['reason']}")


if __name__ == "__main__":
    programs = {"lammps": lammps, "klein-gordon": klein_gordon}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=programs)
    parser.add_argument("--tool", default="mpi")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=58, help="leaves 2 s to start and report")
    parser.add_argument("--methods", nargs="+", default=["auto", "launches"])
    parser.add_argument("--melt", type=Path, default=MELT)
    parser.add_argument("--atoms", type=int, default=2000, help="of LAMMPS, for each rank")
    parser.add_argument("--thermo", type=int, default=10, help="LAMMPS's steps between sync points")
    parser.add_argument("--keep", type=Path, help="an absolute path for the studies")
    args = parser.parse_args()
    for method in args.methods:
        measure(programs[args.program], method, args)
