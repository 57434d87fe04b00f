"""Whether a folder is new, or holds this very study."""

import json
from pathlib import Path

from ...core import InputError, Row
from .folder import BATCH
from .study import Study, fixed_keys


def check_owner(path: Path, study: Study) -> Row | None:
    """The folder's study.json, or None if it is new. Refuses a folder that holds anything else."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file: give -o a folder.")
    _refuse_among_inputs(path, study)
    if not (path / "study.json").exists():
        if path.exists() and any(e.name[0] != "." and e.name != BATCH for e in path.iterdir()):
            raise InputError(f"{path} holds files that are not a study's: give -o a new folder.")
        return None

    try:
        stored: Row = json.loads((path / "study.json").read_text())
        old = {
            **fixed_keys(stored["spec"]),
            "program or inputs": stored["files"],
            "MPI": stored["mpi"],
        }
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}/study.json is not mpiperf's: give -o a new folder.") from None
    now = json.loads(json.dumps(study.identity))
    new = {**now["spec"], "program or inputs": now["files"], "MPI": now["mpi"]}
    if not study.allocation.assumed:  # only the job will know its nodes
        old["layouts"], new["layouts"] = stored.get("layouts"), now.get("layouts")
        old["libraries"], new["libraries"] = stored.get("libraries", []), now["libraries"]
    # The order of [params] numbers the cases, so it is compared too.
    changed = [key for key in {**old, **new} if repr(old.get(key)) != repr(new.get(key))]
    if changed:
        raise InputError(
            f"{path} holds a different study (changed: {', '.join(changed)}). "
            "Give -o a new folder, or undo the change to resume."
        )
    return stored


def _refuse_among_inputs(path: Path, study: Study) -> None:
    """Its own results would change such a study's inputs, and it could never be resumed."""
    places = path.resolve(), *path.resolve().parents
    for pattern in study.spec.inputs:
        if any(place.match(str((study.home / pattern).resolve())) for place in places):
            raise InputError(
                f"{path} would be part of the input {pattern!r}: give -o a folder outside it, "
                "or name the inputs one by one."
            )
