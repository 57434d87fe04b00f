"""The ways in which a command, or one of its tools, fails."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the value, the limit and the remedy; the exit code is 2."""


class Unreadable(Exception):
    """A file is damaged, foreign, or of a newer format; the exit code is 2.

    Damage may show only after loading, so it is no InputError, which an analysis may pass over.
    """

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(f"cannot read {path}: {reason}.")
        self.reason = reason


class RunError(RuntimeError):
    """A run or a gate failed; the exit code is 1."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest right one."""
    from difflib import get_close_matches  # every rank imports this module

    choices = {choice.lower(): choice for choice in sorted(known)}
    near = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {choices[near[0]]!r}?" if near else ""
    return InputError(
        f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices.values()) or 'none'}."
    )


class Unavailable(Exception):
    """The tool cannot run here. The message says why, and what would make it run."""
