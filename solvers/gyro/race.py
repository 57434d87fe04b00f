"""`layout = auto`: time a few steps on each process grid, once for all the runs of a study."""

import gc
import math

from mpiperf import Context

from ..fft import tuning
from . import layout
from .cpu.backend import Cpu
from .layout import Exchange, Layout
from .model import Model
from .solver import Gyro

# Below this a race would take longer than most runs, to part steps of a few milliseconds.
_FROM_POINTS = 100_000


def fastest_layout(
    context: Context, model: Model, dt: float, exchange: Exchange, runners: list[Layout]
) -> tuple[Layout, dict[str, float]]:
    """The winner, and each one's step, as the study's first run on this many ranks found it."""
    comm, by_name = context.comm, {layout.name(runner): runner for runner in runners}

    def race() -> dict[str, float]:
        seconds = {}
        for name, runner in by_name.items() if math.prod(model.case.grid) >= _FROM_POINTS else ():
            seconds[name] = _step_s(Gyro(comm, runner, model, dt, Cpu(), exchange))
            gc.collect()  # one runner's arrays at a time
        return seconds

    file = context.tuning / f"gyro-layout-{comm.size}.json"
    name, seconds = tuning.settled(comm, file, list(by_name), race)
    return by_name[name], seconds


def _step_s(gyro: Gyro) -> float:
    gyro.reset()
    seconds = tuning.best_step_s(gyro.comm, gyro.kernels)
    gyro.comm1.Free()
    gyro.comm2.Free()
    return seconds
