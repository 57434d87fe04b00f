"""How long a run that was stopped would have taken."""

import math

from ...analysis.forecast import RunForecast, forecast
from ...stats.remaining import LEAST_POINTS
from ...store.results import Results
from .. import words
from ..document import Section
from ..topics import Topic

_NOTE = (
    "The band allows for any trend that was seen, and for drift in the machine's speed. It cannot "
    "allow for what the program does only later, such as a first checkpoint, or its final output."
)
_TERMS = {
    "95% interval": "The whole run's range is not one. It comes from how the speed varied in the "
    "measured time, and allows at least 10% for the machine's drift.",
}


def build(results: Results) -> Section | None:
    run = results.all[0]
    if results.all[1:] or run.compares or not (run.stopped and run.is_valid):
        return None

    found = forecast(run)
    if found.until is None:
        return None
    row = {"reached": found.reached, "until": found.until, **found.wall_s.columns("wall", "_s")}
    if math.isnan(found.wall_s.estimate):
        unknown = {"forecast": row | {"time_limit": None}}
        return Section("The whole run", data=unknown, warnings=[_why_unknown(found)])

    limit = slurm_time(max(filter(math.isfinite, found.wall_s)))
    estimate, low, high = map(words.duration, found.wall_s)
    findings = [
        f"It reached {found.reached:,.10g} of {found.until:,.10g}. The whole run would take "
        f"{words.between(estimate, low, high)}: ask for --time={limit}."
    ]
    data = {"forecast": row | {"time_limit": limit}}
    return Section("The whole run", findings, notes=[_NOTE], data=data, terms=_TERMS, general=True)


def _why_unknown(found: RunForecast) -> str:
    if found.is_buffered:
        return (
            "The whole run cannot be forecast: the lines that match --progress came in bursts, so "
            "the program buffers its output. Have it flush each of those lines."
        )
    if found.points >= LEAST_POINTS:
        return (
            "The whole run cannot be forecast: the lines that match --progress came in only a "
            "small part of its time. So match a line of its main loop, or run it for longer."
        )
    if found.by_printed:
        seen = f"--progress found {words.many(found.points, 'rising number')} in its output"
        remedy = "check the pattern, or run it for longer"
    else:
        seen = f"it marked {words.many(found.points, 'step')}"
        remedy = "give --progress a line that it prints, or run it for longer"
    return f"The whole run cannot be forecast: {seen}, and {LEAST_POINTS} are needed. So {remedy}."


def slurm_time(seconds: float) -> str:
    """Rounded up to a minute, as sbatch --time takes it."""
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    return f"{days}-{hours:02}:{minutes:02}:00" if days else f"{hours:02}:{minutes:02}:00"


topic = Topic(19.9, build)
