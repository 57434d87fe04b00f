"""The predict command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import InputError
from .analyse import Json, print_sections
from .measure import Settings, parse_settings


def predict(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Study folders, run files or CSV tables.")
    ],
    settings: Settings = None,
    ranks: Annotated[int | None, Option("-n", "--ranks", help="The number of ranks.")] = None,
    target: Annotated[str, Option(help="The app or program, if the runs are of several.")] = "",
    machine: Annotated[
        Path | None, Option(metavar="PATH", help="Predict for the machine that ran this study.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Predict the time of a case that was not run, with a band and its held-out error."""
    from .. import apps
    from ..models import prediction, question, transfer
    from ..models.machine import constants
    from ..models.observe import observe, read_cases
    from ..report.prediction import section
    from ..store.results import load

    given = parse_settings(settings)
    cases = read_cases(paths)
    if not cases:
        raise InputError("no run is valid, so there is nothing to predict from: see mpiperf show.")
    name = question.choose_target(cases, target, given)
    cases = [case for case in cases if case.target == name]
    plan = None
    if all(case.points for case in cases) and (app := apps.installed().get(name)):
        plan = partial(apps.plan_case, apps.resolve(app))

    found = prediction.predict(question.ask(cases, given, ranks, plan))
    if machine:
        there = load(machine)
        probes = constants(there.runs, there.table("machine")).to_dict("records")
        found = transfer.transfer(found, probes, observe(there))
    print_sections([section(found)], as_json)
