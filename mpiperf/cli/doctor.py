"""The doctor command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from ..system.processes import unwinding_at_ctrl_c
from .options import Full, Json, Launcher
from .output import say


def doctor(
    as_json: Json = False,
    folder: Annotated[
        Path | None, Option(metavar="DIR", help="Where results will go, if not in this folder.")
    ] = None,
    hostfile: Annotated[Path | None, Option(metavar="FILE", help="Try these hosts.")] = None,
    launcher: Launcher = "",
    full: Full = False,
) -> None:
    """Try MPI, the launcher, a GPU and each profiler.

    Inside an allocation, also try on every node what a study will need.
    """
    from ..profilers.toolset import installed
    from ..study.execute.doctor import examine
    from ..study.execute.node_checks import Diagnosis

    with unwinding_at_ctrl_c():
        checks = list(examine(folder, hostfile, launcher))
    if as_json:
        print(json.dumps({"checks": [check._asdict() for check in checks]}, indent=1))
        return
    working = [] if full else [c for c in checks if c.usable and c.name in installed()]
    if working:
        together = Diagnosis("profilers", True, ", ".join(check.name for check in working))
        checks[checks.index(working[0])] = together
    shown = sorted((c for c in checks if c not in working), key=lambda check: not check.usable)
    width = max(len(check.name) for check in shown)
    for check in shown:
        say(
            check.detail,
            f"{check.name:{width}}  {'usable' if check.usable else 'unavailable':11}  ",
        )
    if working:
        print("\nFor what each profiler passed, add --full.")
