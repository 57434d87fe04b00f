"""Create or reopen a study's folder."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...core import Case, InputError
from ...launch.jobs import end_leftovers
from ...store.format import VERSION
from ...store.study_file import STUDY_FILE, case_row, read_study_file
from ...system import owned
from ...system.atomic import drafts, write_json
from ..plan.folder import READ, Folder
from ..plan.owner import check_owner
from ..plan.study import Study
from .lock import locked


@contextmanager
def claim(path: Path, study: Study) -> Iterator[Folder]:
    """Other drivers are kept out while the block runs."""
    path = path.resolve()
    check_owner(path, study)
    create(path)
    with locked(path):
        stored = check_owner(path, study)
        if stored is None:
            stored = {"format_version": VERSION, "study": uuid.uuid4().hex, **study.identity}
            stored |= {"seed": study.seed, "skipped": study.skipped, "readings": {}}
            stored["cases"] = list(map(case_row, study.cases))
            if study.view.study_folder:
                stored["view"] = study.view.stored()
            write_json(path / STUDY_FILE, stored)
        _clear(path)
        yield Folder(path, stored["study"])


def number_case(folder: Folder, case: Case) -> Case:
    """Give a case that was not planned its number, which it keeps if the study is resumed."""
    study_file = read_study_file(folder.path)
    numbers = {row["case_key"]: row["case"] for row in study_file["cases"]}
    case = replace(case, number=numbers.get(case.key, max(numbers.values()) + 1))
    if case.key not in numbers:
        study_file["cases"].append(case_row(case))
        write_json(folder.path / STUDY_FILE, study_file)
    return case


def _clear(path: Path) -> None:
    """Remove what a killed driver left. Its processes go first, since they may still be writing."""
    cases = list(path.glob("case-*"))
    end_leftovers(*cases)
    for block in path.glob("case-*/.unfinished-*"):
        owned.remove_tree(block)
    for file in (path / STUDY_FILE, path / READ, *(case / "pilot.json" for case in cases)):
        for draft in drafts(file):
            owned.remove_file(draft)


def create(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {path}: {error.strerror}. Give -o another folder.") from None
