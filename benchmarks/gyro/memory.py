"""gyro's peak resident memory, summed over ranks, in state arrays. Target: at most 10.

Python and its libraries take the same on any grid, so the figure is given with and without the
memory of the same launch on the smallest grid.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py

from mpiperf_solvers.gyro.cases import CASES

SMALLEST = ("modes=2", "radii=3", "pitches=2", "energies=2", "thetas=4")


def peak_bytes(layout, *settings):
    ranks = math.prod(map(int, layout.split("x")))
    sets = [word for s in (*settings, f"layout={layout}", "steps=1") for word in ("--set", s)]
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run.h5")
        command = [sys.executable, "-m", "mpiperf", "run", "-n", str(ranks), "-o", run, *sets]
        subprocess.run([*command, "gyro"], stdout=subprocess.DEVNULL, check=True)
        with h5py.File(run) as file:
            return file["ranks"]["memory_bytes"].sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default="b1-std", choices=CASES)
    parser.add_argument("--layouts", default="1x1,2x1,1x2")
    args = parser.parse_args()
    state = 16 * math.prod(CASES[args.case].grid)
    peak_bytes("1x1", *SMALLEST)  # compiles, which takes memory of its own
    for layout in args.layouts.split(","):
        peak, floor = peak_bytes(layout, f"case={args.case}"), peak_bytes(layout, *SMALLEST)
        print(
            f"{layout}: {(peak - floor) / state:.1f} arrays of {state / 1e6:.0f} MB; "
            f"{peak / state:.1f} with the {floor / 1e6:.0f} MB that any grid takes"
        )
