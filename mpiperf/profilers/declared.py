"""A tool that a study file declares, with no Python of its own."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from ..core import Mpi, Profile, Unavailable
from ..system.libraries import mentions
from .interface import Command, NoProfile, Options, Profiler, Seen
from .locate import preloaded
from .pmpi import forward


class Declared(Profiler):
    """Also adds a table's `env` and `prefix` to a built-in tool."""

    defaults: ClassVar[Options] = {
        "env": {},
        "prefix": [],
        "output": "",
        "background": False,
    }

    def __init__(self, options: Options, extends_built_in: bool = False) -> None:
        super().__init__(options)
        self.extends_built_in = extends_built_in
        self.background = self.options["background"]
        # Variables that only tune a built-in tool go with it. What a prefix does is unknown.
        preloads = "LD_PRELOAD" in self.options["env"]
        self.switchable = (preloads or extends_built_in) and not self.options["prefix"]

    def check(self, mpi: Mpi, python: bool) -> None:
        prefix, env = self.options["prefix"], self.options["env"]
        if prefix and not shutil.which(prefix[0], path=env.get("PATH")):
            raise Unavailable(f"{prefix[0]} is not an executable on PATH")
        if self._forwards(mpi):
            forward.check(mpi)

    def _forwards(self, mpi: Mpi) -> bool:
        """Whether it preloads MPI wrappers that lack the `_c` calls. Checks each library too."""
        env = self.options["env"]
        names = [name for name in re.split("[: ]", env.get("LD_PRELOAD", "")) if name]
        libraries = [preloaded(name, env, mpi) for name in names if not re.search("[{$]", name)]
        return not self.extends_built_in and any(
            mentions(library, call) and not mentions(library, f"{call}_c")
            for library in libraries
            for call in ("MPI_Allreduce", "MPI_Send")
        )

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        def fill(text: str) -> str:
            return text.replace("{rank}", Command.RANK).replace("{output}", str(output))

        env = {name: fill(value) for name, value in self.options["env"].items()}
        if "LD_PRELOAD" in env:
            command = command.with_preload(env.pop("LD_PRELOAD"))
        if self._forwards(mpi):
            command = forward.wrap(command, mpi)
        prefix = (*map(fill, self.options["prefix"]), *command.prefix)
        return replace(command, prefix=prefix).with_env(**env)

    def read(self, output: Path) -> Profile:
        return Profile(ranks=None)

    def doubt(self, profile: Profile, seen: Seen) -> str:
        pattern = seen.fill(self.options["output"].replace("{output}/", "").replace("{rank}", "*"))
        if not pattern and not self.extends_built_in:
            return "nothing shows that the tool attached: give its table an output"
        if pattern and not any(file.match(pattern) and file.stat().st_size for file in seen.files):
            raise NoProfile(f"the tool left no file matching {pattern} that the baseline lacks")
        return ""
