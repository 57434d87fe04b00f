"""Where a lone run's file and its profiler's output go, replacing nothing of the user's."""

import json
import os
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ...core import InputError
from ...system import owned

# In NAME.output: the list of all that we put there.
_MANIFEST = ".mpiperf-files.json"


@dataclass(frozen=True)
class Destination:
    """replaces: our earlier file at `path`, which --force gave leave to replace."""

    path: Path
    replaces: owned.Stamp | None

    @classmethod
    def claim(cls, path: Path, force: bool, needs_output: bool) -> "Destination":
        """Refuse the name unless it is free, or holds our own earlier run and `force` is set."""
        output = path.with_suffix(".output")
        has_output = _is_our_output(output)
        if os.path.lexists(path) and not _is_our_run(path):
            raise InputError(
                f"{path} exists and is not an mpiperf run, so not even --force replaces it: "
                "give -o another name."
            )
        if needs_output and os.path.lexists(output) and not has_output:
            raise InputError(
                f"{output} holds files that mpiperf did not put there, so not even --force "
                "replaces it: move it away, or give -o another name."
            )
        if not force and (path.exists() or has_output):
            taken = path if path.exists() else output
            raise InputError(f"{taken} exists: give -o another name, or replace it with --force.")
        return cls(path, owned.stamp(path))

    def choose(self, has_output: bool, beside: str = "") -> Path:
        """The name to write now. The program may have taken the intended one while it ran.

        beside: if it is given, an earlier run is kept, and this one is NAME.BESIDE.h5.
        """
        output, stamp = self.path.with_suffix(".output"), owned.stamp(self.path)
        is_free = stamp is None or (stamp == self.replaces and not beside)
        if is_free and (not has_output or not os.path.lexists(output) or _is_our_output(output)):
            return self.path
        for number in count(1):
            counter = f"-{number}" if number > 1 else ""
            path = self.path.with_suffix(f".{beside or 'mpiperf'}{counter}.h5")
            if not os.path.lexists(path) and not os.path.lexists(path.with_suffix(".output")):
                break
        if not beside:
            taken = output if is_free else self.path
            print(
                f"mpiperf: {taken} was written during the run. The run is in {path}.",
                file=sys.stderr,
            )
        return path


def has_files(folder: Path) -> bool:
    return any(folder.glob("*"))


def place_output(written: Path | None, run_file: Path) -> None:
    """Move a tool's files to NAME.output, in place of those of the run that was replaced."""
    output = run_file.with_suffix(".output")
    if _is_our_output(output):
        owned.remove_tree(output)
    if written and not os.path.lexists(output):
        names = sorted(_contents(written))
        (written / _MANIFEST).write_text(json.dumps(names))
        written.rename(output)


def _is_our_run(path: Path) -> bool:
    from ...store.read import is_run_file  # only rank 0 pays for HDF5

    return not path.is_symlink() and path.is_file() and is_run_file(path)


def _is_our_output(folder: Path) -> bool:
    """Whether we made this folder, and nothing has been added to it since."""
    try:
        listed = json.loads((folder / _MANIFEST).read_bytes())
        return owned.is_direct(folder) and _contents(folder) <= {*listed, _MANIFEST}
    except (OSError, ValueError, TypeError):
        return False


def _contents(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}
