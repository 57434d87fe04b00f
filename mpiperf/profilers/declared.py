"""A tool that a study file declares, with no Python of its own."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from ..launch.library import Mpi
from .interface import Command, Profile, Profiler, Unavailable


class Declared(Profiler):
    """Also adds a table's `env` and `prefix` to a built-in tool."""

    defaults: ClassVar[Mapping[str, Any]] = {
        "env": {},
        "prefix": [],
        "output": "",
        "background": False,
    }

    def __init__(self, options: Mapping[str, Any], extends_built_in: bool = False) -> None:
        super().__init__(options)
        self.extends_built_in = extends_built_in
        self.background = self.options["background"]

    def check(self, mpi: Mpi, python: bool) -> None:
        prefix, env = self.options["prefix"], self.options["env"]
        if prefix and not shutil.which(prefix[0], path=env.get("PATH")):
            raise Unavailable(f"{prefix[0]} is not an executable on PATH")
        # The loader only warns of a missing library, and the run then costs nothing.
        for library in re.split("[: ]", env.get("LD_PRELOAD", "")):
            if "/" in library and not Path(library).is_file():
                raise Unavailable(f"LD_PRELOAD names {library}, which does not exist")

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        def fill(text: str) -> str:
            return text.replace("{rank}", Command.RANK).replace("{output}", str(output))

        env = {name: fill(value) for name, value in self.options["env"].items()}
        if "LD_PRELOAD" in env:
            command = command.with_preload(env.pop("LD_PRELOAD"))
        prefix = (*map(fill, self.options["prefix"]), *command.prefix)
        return replace(command, prefix=prefix).with_env(**env)

    def read(self, output: Path) -> Profile:
        # Its evidence is files that the baseline lacks, which study/validity.py looks for.
        return Profile(ranks=None)
