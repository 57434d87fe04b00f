"""Which of a batch script's own directives a site drops, or replaces by one of its own."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from ..core import InputError

# Other spellings of our scripts' options, and options that a scheduler refuses beside them.
_SAME_AS = {
    "slurm": {
        **{"-J": "--job-name", "-o": "--output", "-t": "--time", "-N": "--nodes"},
        **{"-A": "--account", "-p": "--partition", "--tasks-per-node": "--ntasks-per-node"},
        **{"--mem-per-cpu": "--mem", "--mem-per-gpu": "--mem"},
        **{"-s": "--exclusive", "--oversubscribe": "--exclusive"},
    },
    "pbs": {"-l nodes": "-l select"},
    "lsf": {"-oo": "-o", "-nnodes": "-n"},
}
_TIME_LIMIT = {"slurm": "--time", "pbs": "-l walltime", "lsf": "-W"}
# These options carry several settings, each of which is replaced by itself.
_SETTINGS = {("pbs", "-l"): r"(?:^|,)\s*(\w+)", ("lsf", "-R"): r"(\w+)\[|^(\w+)$"}


def options(scheduler: str, directive: str) -> set[str]:
    """What a directive sets, by the names that our scripts use: {"--mem"}, {"-l select"}."""
    try:
        words = shlex.split(directive, comments=True)
    except ValueError as error:
        raise InputError(f"the directive {directive!r} cannot be read: {error}.") from None
    found = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if not word.startswith("-"):
            continue
        # LSF's options are whole words. The others' values may follow a letter with no blank.
        joined = scheduler != "lsf" and not word.startswith("--")
        name = word[:2] if joined else word.partition("=")[0]
        if pattern := _SETTINGS.get((scheduler, name)):
            settings = re.finditer(pattern, word[2:] or following)
            found += [f"{name} {match[match.lastindex or 0]}" for match in settings]
        else:
            found.append(name)
    return {_SAME_AS[scheduler].get(name, name) for name in found}


def fill(directives: Iterable[str], values: Mapping[str, object]) -> list[str]:
    """Put the job's size in place of {nodes} and the like. Other braces stay as typed."""
    pattern = re.compile(rf"\{{({'|'.join(values)})\}}")
    return [pattern.sub(lambda match: str(values[match[1]]), line) for line in directives]


class Defaults:
    """The template filter `defaults`, which removes the lines that a site has no use for."""

    def __init__(self, scheduler: str, own: Sequence[str], dropped: Sequence[str]) -> None:
        self._scheduler, self._seen = scheduler, dict[str, None]()
        self._dropped = {name: options(scheduler, name) for name in dropped}
        self._unwanted = {name for line in (*own, *dropped) for name in options(scheduler, line)}
        for line in own:
            if _TIME_LIMIT[scheduler] in options(scheduler, line):
                raise InputError(
                    f"the directive {line!r} sets the job's time, and the study would not know "
                    "when to stop: give it as walltime."
                )

    def __call__(self, text: str) -> str:
        kept = []
        for line in text.splitlines(keepends=True):
            names = options(self._scheduler, line.partition(" ")[2])
            self._seen |= dict.fromkeys(sorted(names))
            if not names & self._unwanted:
                kept.append(line)
        return "".join(kept)

    def check(self) -> None:
        """A misspelt name would leave in the script what the scheduler rejects."""
        for typed, names in self._dropped.items():
            if not names or names - self._seen.keys():
                raise InputError(
                    f"drop = {typed!r}: the script has no such default directive. "
                    f"It has: {', '.join(self._seen) or 'none'}."
                )
