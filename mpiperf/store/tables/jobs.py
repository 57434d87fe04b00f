"""Leave out of a table the jobs that did not finish, whose time is not that of a whole run."""

import re
from dataclasses import replace

from ...core import InputError
from ...system.text import many, some
from . import headings as words
from .sheet import Sheet

_FINISHED = r"completed?|cd|ok|pass(ed)?|success(ful)?|done|finished|0|0:0"
_UNFINISHED = (
    r"time[ _]?out|fail(ed|ure)?|cancell?ed.*|node_fail|boot_fail|out_of_me.*|oom|deadline"
    r"|preempted|requeued|running|pending|suspended|killed|crashed|aborted|error|exit|\d+:\d+"
)


def finished_jobs(sheet: Sheet) -> Sheet:
    """A column such as `state` counts only if it holds some of a scheduler's words."""
    rows, notes = list(sheet.rows), list(sheet.notes)
    for column, heading in enumerate(sheet.headings):
        cells = [row[column].lower() for _, row in rows]
        if words.slug(heading) in ("jobid", "job_id"):
            # sacct lists each step, such as 11.batch, under its job.
            is_step = ["." in cell and cell.partition(".")[0] in cells for cell in cells]
            rows = [row for row, step in zip(rows, is_step, strict=True) if not step]
        elif words.name(heading) == words.STATUS and any(map(_is_a_state, cells)):
            ended = [bool(re.fullmatch(_FINISHED, cell)) for cell in cells]
            if not any(ended):
                raise InputError(f"no row's {heading} says that its job finished: measure again.")
            if others := [row for row, own in zip(rows, ended, strict=True) if not own]:
                states = some(f"line {line}: {row[column] or 'blank'}" for line, row in others)
                notes.append(f"Left out {many(len(others), 'job')} that did not finish ({states}).")
            rows = [row for row, own in zip(rows, ended, strict=True) if own]
    return replace(sheet, rows=rows, notes=notes)


def _is_a_state(cell: str) -> bool:
    return bool(re.fullmatch(f"{_FINISHED}|{_UNFINISHED}", cell))
