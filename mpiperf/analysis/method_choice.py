"""Which method an arm is measured by. The planner and the report both ask here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..core import Method, MethodChoice, Objection, Reason, Run
from .evidence import Evidence

NOT_TRIED = Objection(Reason.NOT_TRIED)


def choose_method(evidence: Evidence, obstacles: Mapping[Method, Objection]) -> MethodChoice:
    """Take the sharpest method that nothing speaks against.

    obstacles: what the caller knows against each method, apart from the runs. One that was stored
    with an earlier run stands, so that resuming on another node does not change the method.
    """
    known = {**obstacles, **lasting_objections(evidence.own)}
    objections: dict[Method, Objection] = {}
    for method in (Method.SWITCH, Method.TURNS):
        if not (objection := known.get(method) or evidence.objection(method)):
            return MethodChoice(method, objections)
        objections[method] = objection
    return MethodChoice(Method.LAUNCHES, objections)


def is_lasting(objection: Objection) -> bool:
    return not objection.is_revisable and objection != NOT_TRIED


def lasting_objections(runs: Sequence[Run]) -> dict[Method, Objection]:
    """Those that were stored with an arm's runs, and that further runs cannot change."""
    return {
        method: one for run in runs for method, one in run.objections.items() if is_lasting(one)
    }


def method_used(evidence: Evidence) -> MethodChoice:
    """The method whose figure is reported, from the runs alone."""
    was_switched = any(run.method == Method.SWITCH for run in evidence.runs)
    choice = choose_method(evidence, {} if was_switched else {Method.SWITCH: NOT_TRIED})
    # The last blocks may rule switching out, and leave no time for turns.
    is_too_late = was_ruled_out(choice) and len(evidence.compared(Method.TURNS)) < 2
    return replace(choice, method=Method.LAUNCHES) if is_too_late else choice


def was_ruled_out(choice: MethodChoice) -> bool:
    """Whether switching was tried, and its runs spoke against it."""
    return Method.SWITCH in choice.objections and choice.objections[Method.SWITCH].is_revisable
