"""What a run sees of the user's prompt: a copy of their folder, and their standard input."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

from ....core import Row


@dataclass(frozen=True)
class View:
    """Fixed when a study begins. Names are relative to the study's home, and may begin with `..`.

    The default, for an installed app, adds nothing to the files that `inputs` lists.
    within: the working folder inside an arm's, deep enough for every `..` to stay in the arm's.
    files: each one's digest.
    named: the files that the arguments and `inputs` name. `listed`: those of `inputs` alone.
    left_out: what is too big to copy, or can't be. A run that looks for one is refused.
    outside: the arguments' absolute paths, and `stamps` the times of change of what lay there.
    scripts: the programs that run from their copy, since they may work beside themselves.
    linked_scripts: those that are links, each with its target: a copy, or else an absolute path.
    stdin: a digest; its `piped` bytes are not stored.
    """

    within: str = ""
    files: dict[str, str] = field(default_factory=dict)
    folders: Sequence[str] = ()
    named: Sequence[str] = ()
    listed: Sequence[str] = ()
    left_out: Sequence[str] = ()
    outside: Sequence[str] = ()
    stamps: dict[str, int] = field(default_factory=dict)
    scripts: Sequence[str] = ()
    linked_scripts: dict[str, str] = field(default_factory=dict)
    stdin: str = ""
    piped: bytes = b""
    study_folder: Path | None = None

    def stored(self) -> Row:
        passing = ("piped", "study_folder")
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in passing}
