"""How narrow an interval turns and whole launches give in the same time.

Three arms (baseline, timers, second baseline) on two ranks, with steps of a few ms. Target: turns
reach a half-width of 1% in 120 s, at least 5 times narrower than whole launches.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

# The script starts in a quarter of the solver's time, so more blocks fit.
PROGRAMS = {
    "script": ["--", str(Path(__file__).absolute().with_name("planted.py")), "--rank"],
    "klein-gordon": ["--set", "n=64", "--set", "fft=fused", "klein-gordon"],
}


def measure(program, method, seconds):
    with tempfile.TemporaryDirectory() as folder:
        options = f"-n 2 --method {method} --budget {seconds} --json".split()
        command = [sys.executable, "-m", "mpiperf", "overhead", *options, "-o", folder]
        done = subprocess.run([*command, *PROGRAMS[program]], stdout=subprocess.PIPE, check=True)
    shown = json.loads(done.stdout)
    widths = []
    for row in shown["overhead"] + shown["noise_floor"]:
        widths.append((row["ci_high"] - row["ci_low"]) / 2)
        print(
            f"{row['method']:9}{row['profiler']:11}{row['percent']:+6.2f}% ± {widths[-1]:.2f}%, "
            f"{row['blocks']} blocks of {row['steps']} steps of {1e3 * shown['step_s']:.1f} ms",
            flush=True,
        )
    return sum(widths) / len(widths)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("--seconds", type=float, default=120)
    args = parser.parse_args()
    turns, launches = (measure(args.program, way, args.seconds) for way in ("turns", "launches"))
    print(f"mean half-width by turns {turns:.2f}%: {launches / turns:.1f} times narrower")
