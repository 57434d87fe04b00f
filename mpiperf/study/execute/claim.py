"""Create or reopen a study's folder."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core import InputError
from ...launch.jobs import end_leftovers
from ...store.format import VERSION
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
            stored |= {"seed": study.seed, "skipped": study.skipped}
            if study.view.study_folder:
                stored["view"] = study.view.stored()
            write_json(path / "study.json", stored)
        _clear(path)
        yield Folder(path, stored["study"])


def _clear(path: Path) -> None:
    """Of what a killed driver left. Its processes go first, since they may still be writing."""
    cases = list(path.glob("case-*"))
    end_leftovers(*cases)
    for block in path.glob("case-*/.unfinished-*"):
        owned.remove_tree(block)
    for file in (path / "study.json", path / READ, *(case / "pilot.json" for case in cases)):
        for draft in drafts(file):
            owned.remove_file(draft)


def create(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {path}: {error.strerror}. Give -o another folder.") from None
