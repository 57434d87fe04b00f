"""The program under study: an app, a Python script or an executable."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ... import apps
from ...core import InputError, Kind, Lookup, Mpi, Params, Program, unknown
from ...launch import library
from ...profilers.interface import Command
from .placeholders import fill

_ENTRY = str(Path(apps.__file__).parent / "rank" / "python" / "entry.py")
_PYTHON = (sys.executable,)
_LAUNCHER = re.compile(r"(mpirun|mpiexec)(\.\w+)?|j?srun|aprun|ibrun")
_SHELL_WORDS = ("<", ">", ">>", "2>&1", "&&")


def linked_mpi(program: Program) -> Mpi | None:
    return library.of_executable(program.path) if program.kind == Kind.EXECUTABLE else None


def plain_command(program: Program, values: Params) -> Command:
    if program.kind == Kind.APP:
        return Command((_ENTRY, program.name), program.python)
    words = (program.path, *(fill(word, values) for word in program.arguments))
    if program.kind == Kind.SCRIPT:
        return Command((_ENTRY, *words), program.python)
    return Command(words)


def find_app(name: str, home: Path) -> Program:
    """An installed app's name, "module:attribute" or "file.py:attribute"."""
    installed = apps.installed()
    if ":" not in name:
        name = name.strip().lower().replace("_", "-") if name not in installed else name
        if name not in installed:
            raise unknown("app", name, installed)
        return Program(name, Kind.APP, installed[name], python=_PYTHON)

    file, _, attribute = name.rpartition(":")
    reference = f"{os.path.normpath(home / file)}:{attribute}" if file.endswith(".py") else name
    try:
        found = apps.resolve(reference)
    except Exception as error:  # the user's own module may raise anything
        raise InputError(
            f"cannot load the app {name!r}: {type(error).__name__}: {error}."
        ) from None
    if "mpi4py.MPI" in sys.modules:
        raise InputError(
            f"loading the app {name!r} starts MPI, which would break its launches: "
            "import mpi4py.MPI only inside its setup."
        )
    if not isinstance(found, apps.App):
        raise InputError(f"{name!r} is a {type(found).__name__}, not an mpiperf.App.")
    return Program(Path(name).name, Kind.APP, reference, python=_PYTHON, lookup=_lookup(file))


def find_command(words: Sequence[str], home: Path, values: Params) -> Program:
    """The name keeps its placeholders, so that the builds of one program make one series."""
    first, name, arguments = fill(words[0], values), Path(words[0]).name, words[1:]
    _refuse_command_lines(words)
    if first.endswith(".py"):
        if not (home / first).is_file():
            raise InputError(f"the script {first} does not exist in {home}.")
        script = str((home / first).absolute())
        return Program(name, Kind.SCRIPT, script, tuple(arguments), _PYTHON, _lookup(first))

    # `python script.py` means this Python, whose mpi4py and mpiperf the ranks need.
    if _is_this_python(first, home):
        options = [*_interpreter_options(arguments)]
        rest = arguments[len(options) :]
        python = (sys.executable, *options)
        if rest[1:] and rest[0] == "-m":
            return Program(rest[1], Kind.SCRIPT, "-m", tuple(rest[1:]), python)
        if rest and rest[0].endswith(".py"):
            return replace(find_command(rest, home, values), python=python)
        first = sys.executable

    local = shutil.which(home / first)
    path = local if "/" in first else shutil.which(first) or local
    if path is None and (home / first).exists():
        raise InputError(
            f"{first} is not an executable file: chmod +x it, or name its interpreter."
        )
    if path is None and "/" in first:
        raise InputError(f"the program {first} does not exist in {home}.")
    if path is None:
        raise InputError(f"{unknown('app or command', first, apps.installed())} Or give a path.")
    lookup = _lookup(first) if "/" in first else Lookup.INSTALLED
    return Program(name, Kind.EXECUTABLE, str(Path(path).absolute()), tuple(arguments), (), lookup)


def _lookup(path: str) -> Lookup:
    return Lookup.ABSOLUTE if path.startswith("/") else Lookup.RELATIVE


def _refuse_command_lines(words: Sequence[str]) -> None:
    """Either would run, and give the time of something else."""
    if _LAUNCHER.fullmatch(Path(words[0]).name):
        raise InputError(
            f"the command begins with {words[0]}, and mpiperf launches the ranks itself: "
            "give the program alone, and the count by -n (ranks)."
        )
    for word in (word for word in words if word in _SHELL_WORDS):
        raise InputError(
            f"the command has {word}, and no shell reads it: write it as "
            "sh -c './solver < deck.in'."
        )


def _is_this_python(word: str, home: Path) -> bool:
    if word in ("python", "python3", sys.executable):
        return True
    # A virtual environment's Python is a link, so only its folder tells it from another's.
    path = Path(shutil.which(home / word if "/" in word else word) or "")
    here = path.parent.resolve() == Path(sys.executable).parent.resolve()
    return here and path.is_file() and path.samefile(sys.executable)


def _interpreter_options(arguments: Iterable[str]) -> Iterator[str]:
    for word in arguments:
        if not re.fullmatch("-[BOus]+", word):
            return
        yield word
