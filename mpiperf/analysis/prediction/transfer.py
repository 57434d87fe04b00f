"""Carry a prediction to another machine, by counts and the two machines' constants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...core import InputError, Layout
from ...stats.intervals import Interval
from ...store.results import Results
from ...system.text import many
from .. import machine
from ..kernel_coupling import counts
from ..kernel_coupling import model as coupling
from ..observed.case import Observed
from ..observed.from_runs import observe
from ..probed import Probes
from .answer import Answer, Prediction
from .caveats import Caveat, Concern

_REMEDY = "run a study there with probe = true, at this many ranks on a node"


def to_machine(found: Prediction, there: Results) -> Prediction:
    """The prediction for the machine that made these runs."""
    probed = there.once(Probes).probed.items()
    probes = {layout: machine.of_layout(operations) for (_, (layout, _)), operations in probed}
    return transfer(found, probes, observe(there))


def transfer(
    found: Prediction, probes: Mapping[Layout, counts.Constants], there: Sequence[Observed]
) -> Prediction:
    """`probes` are the other machine's constants by layout; `there`, any cases that it ran.

    Those cases only test the model: none of their times enters the prediction.
    """
    asked = found.case
    probed = [case for case in found.cases if case.constants]
    if not probed:
        raise InputError("these runs have no machine constants: repeat them with probe = true.")
    fitting = [
        layout
        for layout in probes
        if layout.ranks_per_node == asked.ranks_per_node
        and (layout.nodes > 1) == (asked.nodes > 1)
        and layout.threads == asked.setting.get("threads", 1)
    ]
    if not fitting:
        raise InputError(
            f"--machine has no constants for {many(asked.nodes, 'node')} of "
            f"{many(asked.ranks_per_node, 'rank')}: {_REMEDY}."
        )
    constants = probes[min(fitting, key=lambda layout: abs(math.log(layout.ranks / asked.ranks)))]
    donor = coupling.nearest(asked, probed)[0][0]
    factor = counts.slowdown(donor, donor.work, constants)
    least, most = counts.limits(donor.constants, constants)

    tests = [
        counts.slowdown(here, here.work, other.constants) * _time(here) / _time(other) - 1
        for here in probed
        for other in there
        if other.constants and _key(here) == _key(other) and _time(here) != _time(other)
    ]
    tests = [error for error in tests if math.isfinite(error)]
    if tests:
        least = min(least, factor / (1 + max(tests)))
        most = max(most, factor / (1 + min(tests)))
    concern = Concern.OTHER_MACHINE if tests else Concern.OTHER_MACHINE_UNTESTED

    def carried(band: Interval) -> Interval:
        return Interval(band.estimate * factor, band.low * least, band.high * most)

    first = found.answers[0]
    return replace(
        found,
        step=found.step and carried(found.step),
        # Start-up is files and the launcher, which no probe measures.
        wall=None if found.step else found.wall and carried(found.wall),
        answers=[
            Answer(f"{first.model}+counts", found.band.estimate * factor, (), first.laws, tests)
        ],
        measured_s=math.nan,
        extrapolating=True,
        caveats=[*found.caveats, Caveat(concern, (factor, least, most))],
    )


def _time(case: Observed) -> float:
    return case.step_s if case.steps else case.mean("wall_s")


def _key(case: Observed) -> object:
    facts = {name: value for name, value in case.facts.items() if name not in ("machine", "mpi")}
    return case.target, facts, case.ranks, case.ranks_per_node
