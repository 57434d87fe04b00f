"""A folder's study.json: what the study is, its cases, and what was later read from its runs."""

import json
from pathlib import Path

from ..core import Case, Row, Run, Unreadable
from . import migrate
from .meta import with_readings

STUDY_FILE = "study.json"


def read_study_file(folder: Path) -> Row:
    """With no cases and no readings if the folder has none. Raises Unreadable if it is damaged."""
    file = folder / STUDY_FILE
    try:
        stored = migrate.study(json.loads(file.read_bytes()) if file.exists() else {}, folder)
        return {**stored, "cases": list(stored["cases"]), "readings": dict(stored["readings"])}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unreadable(
            file, f"it is damaged ({error}), so its runs are shown as they were first judged"
        ) from None


def case_row(case: Case) -> Row:
    """An entry of its `cases`."""
    named = {"case": case.number, "case_key": case.key, "params": dict(case.params)}
    return named | case.layout.columns()


def as_last_read(run: Run, study_file: Row) -> Run:
    """The run under its study's latest metrics and checks. Its own file never changes."""
    readings = study_file["readings"].get(run.id)
    return with_readings(run, readings) if readings else run
