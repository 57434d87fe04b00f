"""The files that `inputs` and the arguments name: those that placeholders are filled in."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ....core import InputError, Params, Program
from ..placeholders import fill

_TEMPLATE_BYTES = 1 << 20


def find_matches(patterns: Iterable[str], values: Params, home: Path) -> Iterator[Path]:
    for pattern in (fill(pattern, values) for pattern in patterns):
        # Path.glob takes no absolute pattern.
        matches = [pattern] if (home / pattern).exists() else glob.glob(pattern, root_dir=home)  # noqa: PTH207
        if not matches:
            raise InputError(f"the input {pattern} does not exist in {home}.")
        yield from (Path(os.path.normpath(home / match)) for match in sorted(matches))


def find_inputs(patterns: Iterable[str], values: Params, home: Path) -> dict[str, Path]:
    """{name in the run's folder: source}. A file outside `home` keeps only its last name."""
    found: dict[str, Path] = {}
    for match in find_matches(patterns, values, home):
        root = home if match.is_relative_to(home) else match.parent
        files = sorted(match.rglob("*")) if match.is_dir() else [match]
        for file in filter(Path.is_file, files):
            if (other := found.setdefault(str(file.relative_to(root)), file)) != file:
                raise InputError(
                    f"the inputs {other} and {file} would have one name in a run's folder: "
                    "rename one, or give the program its absolute path."
                )
    return found


def named_files(program: Program, values: Params, home: Path) -> list[str]:
    """The arguments that name a file in `home`."""
    words = [fill(word, values) for word in program.arguments]
    names = [word.partition("=")[2] if word[:1] == "-" else word for word in words]
    local = [name for name in names if not name.startswith(("/", "..")) and len(name) < 256]
    return [name for name in local if os.path.isfile(home / name)]  # noqa: PTH113


def template(file: Path) -> str | None:
    """An input's text if placeholders are filled in it: a small text file that is not Python."""
    if file.suffix == ".py" or file.stat().st_size > _TEMPLATE_BYTES:
        return None
    content = file.read_bytes()
    return None if b"\0" in content else content.decode(errors="surrogateescape")
