"""The predict command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
    from ..models import prediction
    from ..models.from_runs import read_cases
    from ..models.question import pose
    from ..models.transfer import to_machine
    from ..report.prediction import section
    from ..store.results import load

    given = parse_settings(settings)
    cases, skipped = read_cases(paths)
    found = prediction.predict(pose(cases, given, ranks, target))
    found = replace(found, warnings=[*skipped, *found.warnings])
    print_sections([section(to_machine(found, load(machine)) if machine else found)], as_json)
