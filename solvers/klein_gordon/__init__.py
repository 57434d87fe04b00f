"""u_tt − Δu + u = |u|²u on a periodic box."""

from mpiperf import App, Context, Solver

from .parameters import DEFAULTS, grid, plan


def _setup(context: Context) -> Solver:
    if context.params["device"] == "gpu":
        from .gpu import setup as on_gpu

        return on_gpu(context, grid(context.params["n"]))

    from .cpu import setup as on_cpu

    return on_cpu(context)


app = App(DEFAULTS, _setup, plan)
