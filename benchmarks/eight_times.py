"""Predict a step at 8 times the points from five sizes, then run it. Use quiet cores.

    python benchmarks/eight_times.py DIR [klein-gordon] [gyro] [lammps] [--ranks N] [--tiny]

LAMMPS is the packaged `lmp`, unmarked, and is judged by the loop time that it prints. Its whole
time, which is mostly start-up at first, need only lie in its band. Start the benchmark again to
resume, or to judge finished studies.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

PERCENT, WIDEST = 20, 2.5
MELT = """
units lj
atom_style atomic
lattice fcc 0.8442
region box block 0 ${n} 0 ${n} 0 ${n}
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 1
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
neigh_modify every 20 delay 0 check no
fix 1 all nve
run 40
"""
LAMMPS = """
command = ["lmp", "-in", "melt.in", "-var", "n", "{n}", "-log", "none"]
inputs = ["melt.in"]
metric.loop = { pattern = 'Loop time of (\\S+)', unit = "s" }
"""
# The study's keys, the size's name, five sizes, and the size with 8 times the last one's points.
PROGRAMS = {
    "klein-gordon": (
        'app = "klein-gordon"\nparams.steps = 12',
        "n",
        [64, 80, 96, 128, 160],
        320,
    ),
    "gyro": (
        'app = "gyro"\nparams.steps = 8\nparams.modes = 4\nparams.radii = 15\n'
        'params.layout = "balanced"',
        "energies",
        [2, 4, 6, 8, 12],
        96,
    ),
    "lammps": (LAMMPS, "n", [10, 12, 14, 17, 20], 40),
}
TINY = {"klein-gordon": ([8, 10, 12], 24), "gyro": ([2, 3, 4], 8), "lammps": ([4, 5, 6], 12)}


def command(*words: object) -> dict:
    argv = [sys.executable, "-m", "mpiperf", *map(str, words), "--json"]
    return json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout)


def judge(folder: Path, name: str, options: argparse.Namespace) -> bool:
    keys, size, sizes, large = PROGRAMS[name]
    sizes, large = TINY[name] if options.tiny else (sizes, large)
    (folder / "melt.in").write_text(MELT)
    for part, values in (("small", sizes), ("large", large)):
        file = folder / f"{name}-{part}.toml"
        common = f"ranks = {options.ranks}\nblocks = {options.blocks}\nprobe = false"
        file.write_text(f"{common}\n{keys}\nparams.{size} = {values}\n")
        if not options.judge_only:
            command("study", file, "-o", file.with_suffix(""))

    asked = "--set", f"{size}={large}"
    if name != "lammps":
        return all(compare(folder, name, *asked))
    by_loop = compare(folder, name, *asked, "--metric", "loop")
    _, whole_inside = compare(folder, name, *asked)
    return all(by_loop) and whole_inside


def compare(folder: Path, name: str, *asked: str) -> tuple[bool, bool]:
    """Whether the prediction was sharp enough, and whether its band held the run."""
    found, ran = (
        command("predict", folder / f"{name}-{part}", *asked) for part in ("small", "large")
    )
    time_s, low_s, high_s = (found[f"value{end}"] for end in ("", "_low", "_high"))
    error, inside = 100 * (time_s / ran["value"] - 1), low_s <= ran["value"] <= high_s
    print(
        f"{name:13} {found['metric']}: predicted {time_s:.4g} s ({low_s:.4g} to {high_s:.4g}, "
        f"a factor of {high_s / low_s:.2f}); ran {ran['value']:.4g} s: {error:+.1f}%, "
        f"{'inside' if inside else 'outside'} the band"
    )
    return abs(error) <= PERCENT and high_s / low_s <= WIDEST, inside


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("programs", nargs="*", metavar="|".join(PROGRAMS), default=list(PROGRAMS))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--blocks", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="only try the mechanics")
    parser.add_argument("--judge-only", action="store_true", help="for studies made elsewhere")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    met = [judge(options.folder, name, options) for name in options.programs]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
