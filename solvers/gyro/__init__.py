"""A flux-tube gyrokinetic solver with GYRO's kernels: the app's parameters and limits."""

import math
from collections.abc import Mapping
from typing import Any

from mpiperf import App, Context, InputError, Plan, Solver

from ..device import device_name
from . import layout
from .cases import Grid, case_name, configure
from .model import Model

_STATE_ARRAYS = 5  # four for RK4, and the Bessel tables
_TRANSPOSE_ARRAYS = 3
_COMPLEX_BYTES = 16

# None leaves the value to the case, or the exchange blocking.
_DEFAULTS = {
    "case": "small",
    **dict.fromkeys(("steps", "ky", "dt", *Grid._fields)),
    "layout": "auto",
    "exchange": None,
    "device": "cpu",
    "output": None,
    "output_every": 10,
}


def _time_step(model: Model, given: Any) -> float:
    if given is None:
        return model.default_dt()
    limit = model.largest_dt()
    if type(given) not in (int, float) or not 1e-9 <= given <= limit:
        raise InputError(
            f"dt = {given!r}: the grid {model.case.grid} is stable up to {limit}. Give a time step "
            f"from 1e-9 to that, or leave dt out to get {model.default_dt()}."
        )
    return float(given)


def _number(given: Any) -> Any:
    """`--set` leaves 1e-3 and 0.30 as text, and no default says that these are numbers."""
    try:
        return float(given) if isinstance(given, str) else given
    except ValueError:
        return given


def _plan(given: Mapping[str, Any], ranks: int) -> Plan:
    params = {**given, "ky": _number(given["ky"]), "dt": _number(given["dt"])}
    case = configure(params)
    layout.choose(case.grid, ranks, params["layout"])
    dt = _time_step(Model(case), params["dt"])
    device = device_name(params["device"])
    exchange = layout.exchange(params["exchange"], device)
    if type(every := params["output_every"]) is not int or every < 1:
        raise InputError(f"output_every = {every!r}: give a whole number of steps, 1 or more.")
    if (output := params["output"]) is not None and not str(output).endswith((".h5", ".hdf5")):
        raise InputError(f"output = {output!r}: give the name of a new file that ends in .h5.")

    # What the case decides stays out, so that two cases differ only in what the user swept.
    planned = {name: value for name, value in params.items() if value is not None}
    planned |= {"case": case_name(params["case"]), "device": device}
    if "exchange" in planned:
        planned["exchange"] = exchange.value
    planned.setdefault("steps", case.steps or round(case.duration / dt))
    points = math.prod(case.grid)
    arrays = _STATE_ARRAYS + _TRANSPOSE_ARRAYS * (ranks > 1 and exchange is layout.Exchange.MPI)
    return Plan(planned, arrays * _COMPLEX_BYTES * points, points)


def _setup(context: Context) -> Solver:
    from .checks import answers
    from .cpu.backend import Cpu
    from .diagnostics import Diagnostics
    from .operations import operations
    from .output import Output
    from .race import fastest_layout
    from .solver import Gyro

    params, comm = context.params, context.comm
    model = Model(configure(params))
    dt, exchange = _time_step(model, params.get("dt")), layout.exchange(params.get("exchange"))
    runners = layout.candidates(model.case.grid, comm.size, params["layout"])
    ranks, on_gpu, raced = runners[0], None, {}
    if params["device"] == "gpu":
        from .gpu import GpuBackend

        on_gpu = GpuBackend(context, model.case)
    elif len(runners) > 1:
        ranks, seconds = fastest_layout(context, model, dt, exchange, runners)
        raced = {"layout_step_s": seconds} if seconds else {}
    gyro = Gyro(comm, ranks, model, dt, on_gpu or Cpu(), exchange)
    diagnostics = Diagnostics(gyro, params["steps"])
    output = Output(diagnostics, params["output_every"], params.get("output"), context.tuning)
    kernels = [*gyro.kernels, ("extras", diagnostics.measure), ("I/O", output.write)]

    def reset() -> None:
        for part in (gyro, diagnostics, output):
            part.reset()

    # Every page is touched now, so that no step pays for it.
    reset()
    for _, kernel in kernels:
        kernel()
    reset()
    choices = {
        "grid": str(model.case.grid),
        "layout": layout.name(ranks),
        "ky": model.case.ky,
        "dt": gyro.dt,
        "exchange": exchange.value,
        **raced,
    }
    tables = {"operations": operations(gyro)}
    solver = Solver(kernels, lambda: answers(gyro, diagnostics), reset, choices, lambda: tables)
    return on_gpu.gpu.described(solver) if on_gpu else solver


app = App(_DEFAULTS, _setup, _plan)
