"""Find a tool as a cluster user has it, and tell whether it suits the program's MPI."""

import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from ..core import Mpi, Unavailable
from ..system.libraries import needed_by, needed_to_preload

# How EasyBuild, Spack and sites' own modules name a package's folder.
_MODULE_VARIABLE = r"EBROOT{0}|(?:[A-Z]+_)?{0}_?(?:ROOT|DIR|HOME|PREFIX|PATH|LIB|LIBDIR|BIN)"
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CMAKE_PREFIX_PATH")
_INSIDE = ("", "bin", "lib", "lib64", f"{os.uname().machine}/bin", "craycnl/bin")
_MULTIARCH = f"lib/{sysconfig.get_config_var('MULTIARCH')}"
_ASKING_S = 120


def find_file(names: Sequence[str], module: str, given: str) -> Path:
    """A program, or a library if its name ends in .so.

    module: the tool's name in a module's variables, as a pattern.
    given: the `path` of its table: the file, or the folder in which the tool is installed.
    """
    if given and Path(given).is_file():
        return Path(given)
    if given and not Path(given).is_dir():
        raise Unavailable(f"its path, {given}, does not exist")
    for root in [Path(given)] if given else _roots(module):
        for file in (root / sub / name for sub in (*_INSIDE, _MULTIARCH) for name in names):
            if os.path.isfile(file) and (file.suffix == ".so" or os.access(file, os.X_OK)):  # noqa: PTH113  (another user's folder is no error)
                return file.absolute()
    if given:
        raise Unavailable(f"its path, {given}, holds no {names[0]}")
    searched = "LD_LIBRARY_PATH" if names[0].endswith(".so") else "PATH"
    raise Unavailable(
        f"{names[0]} is not on {searched} and no module's variable leads to it: "
        "load its module, or give its table a path"
    )


def _roots(module: str) -> Iterator[Path]:
    named = [name for name in os.environ if re.fullmatch(_MODULE_VARIABLE.format(module), name)]
    for variable in (*sorted(named), *_SEARCH_PATHS):
        for folder in map(Path, filter(None, os.environ.get(variable, "").split(os.pathsep))):
            yield folder
            if folder.name == "bin":
                yield folder.parent
    yield from map(Path, (sys.prefix, "/usr/local", "/usr"))


@cache
def ask(*argv: str | Path) -> str:
    """What a tool's own helper prints."""
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_ASKING_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"{argv[0]} cannot be run: {error}") from None
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).split())[:300]
        raise Unavailable(f"{argv[0]} exited with status {done.returncode}: {said}")
    return done.stdout


@cache
def loader_settings(library: Path, mpi: Mpi) -> dict[str, str]:
    """The variables under which a tool's library loads with the program's MPI, and no other.

    The loader only warns of a preload that it cannot use, and the run then costs nothing.
    """
    if re.search(r"[\s:]", str(library)):
        raise Unavailable(f"LD_PRELOAD cannot name {library}: move it to a path with no blank or :")
    searched = filter(None, (str(mpi.library.parent), os.environ.get("LD_LIBRARY_PATH")))
    for settings in ({}, {"LD_LIBRARY_PATH": os.pathsep.join(searched)}):
        linked = needed_by(library, settings)
        if linked.refusal:
            raise Unavailable(f"{library} is not a shared library for this machine")
        others = [
            str(file or name)
            for name, file in linked.mpi.items()
            if not file or file.resolve() != mpi.library.resolve()
        ]
        if others:
            continue
        if missing := [name for name, file in linked.files.items() if not file]:
            raise Unavailable(f"{library} needs {missing[0]}, which the loader does not find")
        return settings
    raise _other_mpi(library, others[0], mpi)


def preloaded(name: str, env: Mapping[str, str], mpi: Mpi) -> Path:
    """The file that the loader takes for a word of LD_PRELOAD, if it suits the program's MPI."""
    if "/" in name and not Path(name).is_file():
        raise Unavailable(f"LD_PRELOAD names {name}, which does not exist")
    linked = needed_to_preload(name, env)
    if linked.refusal:
        raise Unavailable(f"LD_PRELOAD names {name}, which the loader refuses: {linked.refusal}")
    own = mpi.library.resolve()
    for needed, file in linked.mpi.items():
        # The loader takes the program's copy for a name that the program needs too.
        if not own.name.startswith(needed) and not (file and file.resolve() == own):
            raise _other_mpi(name, needed, mpi)
    return linked.files.get(name) or Path(name)


def _other_mpi(library: str | Path, linked: str, mpi: Mpi) -> Unavailable:
    return Unavailable(
        f"{library} was built for another MPI: it links {linked}, and the program uses "
        f"{mpi.library} ({mpi.version}). Rebuild it with that MPI"
    )
