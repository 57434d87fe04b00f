"""How well steps are predicted, on real runs of both mini-apps.

    python benchmarks/coupling.py DIR

It runs jobs/coupling.toml, whose held-out and training cases are shuffled together in each block.
It then predicts a step at 8 times the largest case's points, and runs that. Start it again to
resume.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import mpiperf
from mpiperf.analysis.kernel_coupling import model as coupling
from mpiperf.analysis.observed.case import spread
from mpiperf.analysis.observed.from_runs import observe

TARGET_PERCENT = 7.0
JOB = Path(__file__).parent.parent / "jobs" / "coupling.toml"
SIZES = {"klein-gordon": "n", "gyro": "energies"}
LARGE = """
app = ["klein-gordon", "gyro"]
ranks = [1, 2]
blocks = 3
probe = false
params.steps = 20
params.klein-gordon = { fft = "slab", n = 128 }
params.gyro = { modes = 4, radii = 15, energies = 64, layout = "balanced" }
"""


def command(*words: object) -> dict:
    argv = [sys.executable, "-m", "mpiperf", *map(str, words), "--json"]
    return json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout)


def name(case) -> str:
    size = SIZES[case.target]
    return f"{case.target} {size}={case.params[size]} ranks={case.ranks}"


def predict(folder: Path, case) -> dict:
    size = SIZES[case.target]
    return command("predict", folder, "--set", f"{size}={case.params[size]}", "-n", case.ranks)


def summary(label: str, errors: list[float]) -> float:
    sizes = 100 * np.abs(errors)
    print(f"  {label:46} mean {sizes.mean():5.2f}%  worst {sizes.max():5.2f}%")
    return sizes.mean()


def held_out(cases) -> float:
    estimates = coupling.estimates(cases)
    print(f"{'':32}{'':9}{'step':>10}{'coupling':>10}{'scaled':>9}{'summed':>9}  L  beats summed")
    for estimate in estimates:
        case, gain = estimate.case, coupling.advantage(estimate)
        errors = "".join(f"{estimate.error(model):+9.1%}" for model in coupling.MODELS[:3])
        verdict = "yes" if gain.low > 0 else "no, further" if gain.high < 0 else "cannot tell"
        role = "held out" if case.held_out else ""
        print(
            f"{name(case):32}{role:9}{1e3 * case.step_s:7.3f} ms {errors}  "
            f"{estimate.length}  {verdict}"
        )

    means = {}
    for held in (True, False):
        group = [estimate for estimate in estimates if estimate.case.held_out == held]
        print(
            f"\n{len(group)} held-out cases"
            if held
            else f"\n{len(group)} training cases, each left out"
        )
        for model in coupling.MODELS:
            means[held, model] = summary(model, [estimate.error(model) for estimate in group])
        own = [e.times["coupling"] / e.case.mean("own_step_s") - 1 for e in group]
        summary("coupling, against the runs' own earlier steps", own)
    print(f"\nRun-to-run standard deviation of a step: {spread(cases):.1%}")
    return means[True, "coupling"]


def eight_times(folder: Path, cases) -> None:
    file = folder / "large.toml"
    file.write_text(LARGE)
    command("study", file, "-o", folder / "large")
    print("\nAt 8 times the points, from curves alone")
    for case in observe(mpiperf.load(folder / "large")):
        assert case.points == 8 * max(c.points for c in cases if c.target == case.target)
        found = predict(folder / "study", case)
        time_s, low_s, high_s = (found[f"step{end}_s"] for end in ("", "_low", "_high"))
        runs = case.values("step_s")
        print(
            f"  {name(case):32}predicted {1e3 * time_s:.1f} ms ({1e3 * low_s:.1f} to "
            f"{1e3 * high_s:.1f}) by {found['model']}, ran {1e3 * case.step_s:.1f} ms: "
            f"{time_s / case.step_s - 1:+.1%}; {((low_s <= runs) & (runs <= high_s)).sum()} of "
            f"{len(runs)} runs in the band"
        )


def main() -> int:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    command("study", JOB, "-o", folder / "study")
    cases = observe(mpiperf.load(folder / "study"))
    mean = held_out(cases)
    eight_times(folder, cases)
    print(f"\nMean held-out error {mean:.2f}%; the target is under {TARGET_PERCENT:g}%.")
    return int(not mean < TARGET_PERCENT)


if __name__ == "__main__":
    sys.exit(main())
