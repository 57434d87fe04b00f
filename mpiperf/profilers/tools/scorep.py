"""`scorep`: Score-P, by its Python binding, an instrumented build, or a preload."""

import hashlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from ...core import Mpi, Profile, Unavailable
from ...system.atomic import drafting
from ...system.libraries import mentions, needed_by
from ..external import SPARE_CHILDREN, Interposer
from ..interface import Command, NoProfile, Options
from ..locate import ask
from ..pmpi.libraries import PROFILER
from ..readers import cube, otf2, outputs

# Scalasca warns of a name without this prefix.
EXPERIMENT = "scorep_experiment"
_ADAPTERS = ("--mpp=mpi", "--user", "--nocompiler")


class ScoreP(Interposer):
    thread_multiple = False  # it supports up to MPI_THREAD_FUNNELED
    files = ("scorep-config",)
    module = "SCORE(?:_|MINUS)?P"
    defaults: ClassVar[Options] = {
        **Interposer.defaults,
        "args": [],
        "regions": True,
        "trace": False,
        "python_calls": False,
    }

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        # `args` may add adapters, which stay on, as the Python one does.
        self.switchable = not (self.options.get("python_calls") or self.args)

    def _config(self, part: str) -> str:
        return ask(self.locate(), *_ADAPTERS, *self.args, part)

    def _event_libraries(self) -> list[str]:
        return self._config("--preload-libs").split()

    def library(self, mpi: Mpi) -> Path:
        for library in self._event_libraries():
            if "mpi_event" in library:
                return Path(library)
        raise Unavailable("this Score-P has no shared MPI library: build it with --enable-shared")

    def uses_binding(self, python: bool) -> bool:
        return python and find_spec("scorep") is not None

    def check(self, mpi: Mpi, python: bool) -> None:
        super().check(mpi, python)
        if self.uses_binding(python):
            return
        if self.options.get("python_calls"):
            raise Unavailable("python_calls needs a Python program, and `pip install scorep`")
        if not (starter := self.starter(mpi)).exists():
            self._build(starter)

    def starter(self, mpi: Mpi) -> Path:
        """The library that starts Score-P in a program that was not built with it."""
        identity = repr((self.library(mpi), self.library(mpi).stat().st_mtime_ns, self.args))
        key = hashlib.sha256(identity.encode()).hexdigest()[:16]
        return PROFILER.path(mpi).with_name(f"libmpiperf-scorep-{key}.so")

    def _build(self, starter: Path) -> None:
        # As the Python binding does it. Score-P's own scorep-preload-init refuses --user.
        compiler, flags, libraries = (
            shlex.split(self._config(part)) for part in ("--cc", "--ldflags", "--mgmt-libs")
        )
        try:
            starter.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as folder, drafting(starter) as draft:
                source = Path(folder, "starter.c")
                source.write_text(self._config("--adapter-init"))
                linked = (*flags, "-Wl,--no-as-needed", *libraries)
                ask(*compiler, "-shared", "-fPIC", "-o", draft, source, *linked)
        except OSError as error:
            raise Unavailable(f"cannot build in {starter.parent}: {error}") from None

    def attach(self, command: Command, mpi: Mpi, output: Path) -> Command:
        command = self.with_regions(command, mpi, "scorep").with_env(
            SCOREP_EXPERIMENT_DIRECTORY=str(output / EXPERIMENT)
        )
        if self.options["trace"]:
            command = command.with_env(SCOREP_ENABLE_TRACING="true")
        if self.uses_binding(bool(command.python)):
            return self._through_binding(command)
        if is_instrumented(command):
            needed = needed_by(command.program[0]).files
            # The linker drops the user adapter's entry points from a program that calls none.
            if command.regions and any("adapter_user_mgmt" in name for name in needed):
                command = command.with_preload(
                    *(f for f in self._event_libraries() if "user_event" in f)
                )
            return command
        command = command.with_preload(self.starter(mpi), *self._event_libraries())
        note = "Score-P was preloaded, so it saw MPI calls and regions, but no other function."
        return replace(
            command, hooks=(*command.hooks, SPARE_CHILDREN), notes=(*command.notes, note)
        )

    def _through_binding(self, command: Command) -> Command:
        calls = () if self.options["python_calls"] else ("--noinstrumenter",)
        python = (*command.python, "-m", "scorep", *_ADAPTERS, *calls, *self.args)
        if shutil.which("scorep-config") != str(self.locate()):
            path = command.env.get("PATH", os.environ.get("PATH", os.defpath))
            command = command.with_env(PATH=f"{self.locate().parent}{os.pathsep}{path}")
        return replace(command, python=python)

    def find(self, path: Path) -> Iterable[Path]:
        if not path.is_dir():
            return [path] if path.suffix == ".cubex" or path.name == "traces.otf2" else []
        # Scalasca's other files, and a trace, repeat what the profile holds.
        for pattern in ("profile.cubex", "*.cubex", "traces.otf2"):
            if found := sorted(path.glob(pattern)):
                return found
        return []

    def read(self, output: Path) -> Profile:
        if not output.is_dir():
            return otf2.read(output) if output.suffix == ".otf2" else cube.read(output)
        trace = output / EXPERIMENT / "traces.otf2"
        if self.options["trace"] and not trace.exists():
            raise NoProfile(f"Score-P left no {trace.name}")
        if trace.exists() and not trace.with_name("profile.cubex").exists():
            return otf2.read(trace)
        return cube.read(outputs.files_of(output, f"{EXPERIMENT}/profile.cubex", "Score-P")[0])


def is_instrumented(command: Command) -> bool:
    program = Path(command.program[0])
    return any(mentions(program, name) for name in ("SCOREP_InitMeasurement", "scorep_subsystems"))
