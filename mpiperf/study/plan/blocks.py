"""Which arms a case needs in its next block, and by which method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...analysis.method_choice import is_lasting, lasting_objections
from ...analysis.profiler_cost import DEFAULT_BUDGET_PERCENT
from ...core import CONTROL, Arm, Case, Method, MethodChoice
from ...profilers.switch.preloads import Preloads, Switch
from ...stats.judging import JUDGING_BLOCKS, Ruling
from .history import History
from .planner import PLAIN_BLOCKS

_SHARP_PER_PLAIN = 3
_FIRST_BLOCKS = 4  # before these, no arm counts as decided
_UNDECIDED_PER_DECIDED = 3
_SWITCHED_PER_OTHER = 20  # under a budget, for each plain launch and each of the control


@dataclass(frozen=True)
class Block:
    """Some arms of one case, each launched once.

    explains: its first arm may be followed by the launches that explain a layout's time.
    left, left_s: estimates of what is to come, this block included; None if there are none yet.
    """

    case: Case
    method: Method
    arms: tuple[Arm, ...]
    choices: Mapping[Arm, MethodChoice] = field(default_factory=dict)
    explains: bool = True
    left: int | None = None
    left_s: float | None = None


class _Need(NamedTuple):
    """An arm's blocks by one method. `pace` of its others should pass for each of these."""

    arm: Arm
    method: Method
    done: int
    wanted: int
    pace: int = 1


def next_block(history: History, wanted: Callable[[Arm], int]) -> Block | None:
    """`wanted` gives the number of blocks that an arm should have in all."""
    first = history.study.arms[0]
    if history.given_up(first):
        return None
    if not history.study.compares:
        left = wanted(first) - history.finished(first, Method.LAUNCHES)
        return Block(history.case, Method.LAUNCHES, (first,), left=left) if left > 0 else None

    needs = [need for need in _needs(history, wanted) if need.done < need.wanted]
    if not needs:
        return None
    left = sum(max((n.wanted - n.done for n in needs if n.method == m), default=0) for m in Method)

    # Whole launches come first, to weed out broken tools, and are then spread among the others.
    needs.sort(key=lambda need: (need.done * need.pace, need.method != Method.LAUNCHES))
    method, furthest = needs[0].method, needs[0].done * needs[0].pace
    due = [n for n in needs if n.method == method and (n.pace == 1 or n.done * n.pace <= furthest)]
    arms = [need.arm for need in due]
    launched = sum(need.done for need in needs if need.method == method)
    if CONTROL not in arms and _control_joins(history, method, launched):
        arms.append(CONTROL)
    if method == Method.TURNS:
        arms.sort(key=lambda arm: history.finished(arm, method))
        del arms[history.resident_arms() - 1 :]
    joining = tuple(arms) if method == Method.SWITCH else (first, *arms)
    return Block(history.case, method, joining, history.choices, left=left)


def _needs(history: History, blocks_wanted: Callable[[Arm], int]) -> list[_Need]:
    spec, needs = history.study.spec, []
    decided = _decided(history) if spec.budget and spec.profilers else set()
    for arm, choice in history.choices.items():
        evidence, wanted = history.evidence[arm], blocks_wanted(arm)
        done, plain = history.finished(arm, choice.method), history.finished(arm, Method.LAUNCHES)
        if arm == CONTROL:  # it joins the tools' blocks, and needs only an interval of its own
            wanted = 1 if choice.method == Method.SWITCH else 2
        # The report learns of an obstacle from the runs, so a new one needs one more of them.
        obstacle = choice.objections.get(Method.TURNS)
        if (
            obstacle
            and is_lasting(obstacle)
            and Method.TURNS not in lasting_objections(evidence.own)
        ):
            wanted = max(wanted, done + 1)
        pace = _UNDECIDED_PER_DECIDED if arm in decided else 1
        needs.append(_Need(arm, choice.method, done, wanted, pace))

        if arm != CONTROL and choice.method != Method.LAUNCHES:
            judging, pace = min(wanted, 2 if spec.budget else PLAIN_BLOCKS), _SHARP_PER_PLAIN
            # Several tools share a plain block's baseline; for a lone one, it doubles the price.
            if spec.budget and choice.method == Method.SWITCH and len(spec.profilers) == 1:
                pace = _SWITCHED_PER_OTHER
            if evidence.ruling(choice.method) >= Ruling.SUSPECT:
                judging, pace = JUDGING_BLOCKS, 1
            needs.append(_Need(arm, Method.LAUNCHES, plain, judging, pace))
        elif history.is_timed_inside(arm):
            inside = history.finished(arm, Method.SWITCH)
            needs.append(_Need(arm, Method.SWITCH, inside, min(wanted, _FIRST_BLOCKS), 2))
    return needs


def _control_joins(history: History, method: Method, launched: int) -> bool:
    if (choice := history.choices.get(CONTROL)) is None or choice.method != method:
        return False
    # When time is limited, switch the control only rarely: it costs an extra launch in its block.
    limited = history.study.spec.budget or history.study.spec.precision
    due = _SWITCHED_PER_OTHER * history.finished(CONTROL, method) <= launched
    return not limited or method != Method.SWITCH or due


def _decided(history: History) -> set[Arm]:
    """The arms that are told from zero, from each limit and from all the others, unless all are."""
    spec = history.study.spec
    budget = spec.overhead_budget or DEFAULT_BUDGET_PERCENT
    limits = (0, budget, spec.fail_above, spec.require_below)
    figures = {
        arm: history.evidence[arm].figure(choice.method)
        for arm, choice in history.choices.items()
        if arm != CONTROL
    }
    decided = {
        arm
        for arm, own in figures.items()
        if len(own.log_ratios) >= _FIRST_BLOCKS
        and not any(at is not None and own.percent.low <= at <= own.percent.high for at in limits)
        and not any(own.percent.overlaps(f.percent) for f in figures.values() if f is not own)
    }
    return decided if len(decided) < len(figures) else set()


def preloads_for(history: History, method: Method, arm: Arm, seed: int) -> Preloads:
    """The libraries of ours that an arm needs in a block."""
    pilot = history.pilot
    if method == Method.SWITCH:
        steps = pilot.slot_steps or 0
        loop = pilot.finer_loop or pilot.loop(arm)
        return Preloads(loop=loop if steps else None, switch=Switch(seed, steps))
    if (pilot.irregular and method == Method.LAUNCHES) or history.evidence[arm].fails_with_preload:
        return Preloads()
    return Preloads(loop=pilot.loop(arm))
