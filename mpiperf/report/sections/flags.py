"""The checks for misread times, on every GPU run and every benchmark."""

from dataclasses import asdict

from ...analysis.flags import SLOW, Flag
from ...store.results import Results
from .. import topics, words
from ..document import Section, Table
from ..topics import Topic

_SHOWN = 5  # of each check; the JSON has them all

# What was seen, and what it means.
_WORDS = {
    "above peak": (
        "{value}, above the peak of {against}",
        "A rate above the peak: {what}. No device does that, so the clock stopped before the work "
        "had run, or the work was less than was counted.",
    ),
    "unsynchronised": (
        "{value} on the host, {against} on the device",
        "Unsynchronised timing: {what}. The times here are the device's; a timer or profiler that "
        "reads the host's clock sees only the launch.",
    ),
    "first call": (
        "{value} at first, {against} for all the rest",
        "A first call dominates: {what}. It pays for start-up or compilation, so a total or a mean "
        "that includes it misleads.",
    ),
    "negative intercept": (
        "a fixed cost of {value}, where the smallest sizes take {against}",
        "A fitted line starts below zero: {what}. That is no real cost of a call: the rate falls "
        "over that range of sizes.",
    ),
    "slow kernel": (
        "{value}, against the vendor's {against}",
        f"A kernel is over {SLOW}× slower than the vendor's: {{what}}. Look at the device "
        "that ran it, and at what it copies.",
    ),
    "inexact": (
        "an error of {value}, where round-off explains {against}",
        "A product is less exact than its precision: {what}. Its rate is not that precision's.",
    ),
}


def build(results: Results) -> Section | None:
    checked = [found for t in topics.installed() if t.flags for found in t.flags(results)]
    if not checked:
        return None
    labels = words.case_labels([case for case, _ in checked])
    found = [(label, flag) for label, (_, own) in zip(labels, checked, strict=True) for flag in own]
    found.sort(key=lambda pair: -pair[1].severity)

    warnings, rows = [], []
    for check, (_, meaning) in _WORDS.items():
        if own := [(label, flag) for label, flag in found if flag.check == check]:
            worst, more = own[0][1], f", and {len(own) - 1} more" if own[1:] else ""
            warnings.append(meaning.format(what=f"{worst.subject} ({_seen(worst)}){more}"))
            rows += [
                {"check": check, "case": label, "what": flag.subject, "seen": _seen(flag)}
                for label, flag in own[:_SHOWN]
            ]
    notes = [] if found else ["No check found a sign of a misread time."]
    if len(rows) < len(found):
        notes.append(f"These are the worst {len(rows)} of {len(found)} flags; --json has them all.")
    data = {"flags": [{**case, **asdict(flag)} for case, own in checked for flag in own]}
    return Section("Timing checks", [], [Table("", rows)], [], notes, data, warnings=warnings)


def _seen(flag: Flag) -> str:
    def text(value: float) -> str:
        if flag.unit == "s":
            return words.seconds(value)
        return f"{value / 1e9:,.0f} G{flag.unit}" if flag.unit else f"{value:.1e}"

    return _WORDS[flag.check][0].format(value=text(flag.value), against=text(flag.against))


topic = Topic(28, build)
