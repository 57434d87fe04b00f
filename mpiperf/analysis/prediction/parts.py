"""The models that need no measurement of the case itself. Each splits a time into other parts."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.optimize import nnls

from ...stats.forecast import Forecast
from ..kernel_coupling import model as coupling
from ..observed.case import Observed, Traffic
from .question import Question

# A fitted model: its time for a case, and the forecast of each of its parts.
Fitted = tuple[Callable[[Observed], float], dict[str, Forecast]]
Model = Callable[[Sequence[Observed]], Fitted]

_UNTIMED = "(outside regions)"
_MOST_REGIONS = 8  # the lighter ones join what is outside regions


def models(question: Question, cases: Sequence[Observed], name: str) -> dict[str, Model]:
    """Those that these cases allow, for the field `name` of their samples."""

    def forecast(
        group: Sequence[Observed], values: Sequence[float], timed: bool = True
    ) -> Forecast:
        whole = np.array([case.mean(name) for case in group]) if timed else None
        parts = np.array(values, float)
        if not timed and not parts.all():  # one rank sends nothing
            whole = np.full(len(parts), parts.max())
        exponents = question.exponents if timed else {}
        return Forecast(question.axes, question.places(group), parts, whole, exponents)

    def fitted(
        group: Sequence[Observed], parts: Sequence[Mapping[str, float]]
    ) -> dict[str, Forecast]:
        return {part: forecast(group, [one[part] for one in parts]) for part in parts[0]}

    def summed(split: Callable[[Observed], Mapping[str, float]]) -> Model:
        def model(group: Sequence[Observed]) -> Fitted:
            laws = fitted(group, [split(case) for case in group])
            return lambda case: sum(law(question.place(case)) for law in laws.values()), laws

        return model

    def by_region(case: Observed) -> dict[str, float]:
        shares = {region: case.shares[region] for region in heaviest}
        shares[_UNTIMED] = max(0.0, 1 - sum(shares.values()))
        return {region: share * case.mean(name) for region, share in shares.items()}

    def coupled(group: Sequence[Observed]) -> Fitted:
        laws = fitted(group, [{k: case.loops[k,] for k in case.order} for case in group])
        length = coupling.length_for(group)

        def time_s(case: Observed) -> float:
            lone_s = [laws[kernel](question.place(case)) for kernel in group[0].order]
            return float(coupling.borrowed(case.blind(), group, length) @ lone_s)

        return time_s, laws

    def counted(group: Sequence[Observed]) -> Fitted:
        """Time in MPI is a price for each call and byte, and a wait in proportion to the work."""
        traffic = [case.traffic or Traffic(0, 0, 0) for case in group]
        whole = np.array([case.mean(name) for case in group])
        inside = whole * [one.share for one in traffic]
        columns = {
            "outside MPI": whole - inside,
            "MPI calls (a count)": np.array([one.calls for one in traffic]),
            "MPI bytes (a count)": np.array([one.bytes for one in traffic]),
        }
        laws = {
            part: forecast(group, list(values), timed=not number)
            for number, (part, values) in enumerate(columns.items())
        }
        design = np.array(list(columns.values())).T
        scales = (design / whole[:, None]).max(axis=0).clip(1e-300)
        prices = nnls(design / whole[:, None] / scales, inside / whole)[0] / scales + [1, 0, 0]
        # The nearest case's miss is carried along, as it is for any curve.
        places, misses = question.places(group), whole / (design @ prices).clip(1e-300)

        def time_s(case: Observed) -> float:
            point = question.place(case)
            nearest = np.argmin((np.log(places / point) ** 2).sum(axis=1))
            return float(misses[nearest] * (prices @ [law(point) for law in laws.values()]))

        return time_s, laws

    found = {"curve": summed(lambda case: {name.removesuffix("_s"): case.mean(name)})}
    stepped = name == "step_s"
    common = [region for region in cases[0].shares if all(region in c.shares for c in cases)]
    # Light phases come and go with the size, but other kernels are another algorithm.
    same = all(len(case.shares) == len(common) for case in cases)
    if common and (name == "wall_s" or (stepped and same)):
        weight = {region: max(case.shares[region] for case in cases) for region in common}
        limit = sorted(weight.values())[-_MOST_REGIONS:][0]
        heaviest = [region for region in weight if weight[region] >= limit]
        found["kernel_curves"] = summed(by_region)
    if stepped and len({case.order for case in cases}) == 1 and all(c.lengths for c in cases):
        found["coupled_curves"] = coupled
    known = all(case.traffic or case.ranks == 1 for case in cases)
    if name != "outside_s" and known and any(case.traffic for case in cases):
        found["counted_curves"] = counted
    return found
