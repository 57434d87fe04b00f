"""What a heading stands for. The lists are closed: a heading is matched whole, or not at all."""

import re

from .numbers import UNITS

KERNELS, TIME, RATE, STATUS, RESULT = "kernels", "time", "rate", "status", ""
RANKS, NODES, PER_NODE, THREADS = "ranks", "nodes", "ranks_per_node", "threads"
CORES = "cores"  # stands for the ranks in a table that has neither ranks nor threads
COUNTS = (RANKS, NODES, PER_NODE)

_MANY = r"((n|nb|no|num|number|total)_?(of_)?)?(mpi_?)?(%s)(_count)?"
_TIME = (
    r"((mean|avg|average|median|total)_)?((elapsed|wall_?clock|wall|run|exec|execution|real)_?)?time"
    r"|time_(mean|avg|average|median)|elapsed|duration|wall|wall_?clock|timing"
)
_RESULTS = (
    r"notes?|comments?|remarks?|unnamed(_\d+)?|job(_?(id|name))?|id|date|timestamp|host(name)?|user"
    r"|speed_?up|ideal(_speed_?up)?|(parallel_)?efficiency|mem(ory)?|max_?rss|(core|cpu|node)_hours"
    r"|(time_)?(min|max|std|stdd?ev|sd|err|error)|(min|max|cpu|user|sys|comm|mpi|io|compute)_time"
    r"|\w+_pat"  # JUBE's name for what a pattern found in the output
)
_NAMES = {
    KERNELS: r"(kernel|chain|routine|region|loop)s?(_?name)?",
    RANKS: _MANY % "ranks?|procs?|process(es)?|tasks" + "|np|mpi_size|world_size",
    CORES: _MANY % "cores|cpus|processors" + "|p",
    NODES: _MANY % "nodes?",
    PER_NODE: _MANY % "(ranks|procs|processes|tasks)_?(per_?)?node" + "|ppn",
    THREADS: _MANY % "(omp_?(num_)?)?threads",
    STATUS: r"state|status|exit_?code",
    "held_out": r"held_?out|hold_?out",
    "run": r"(run|block|repeat|rep|trial|try|repetition|sample)(_?(no|number|id))?",
    "position": r"position|order",
    "passes": r"passes|reps|repetitions",
}
_RATE = r"fom|throughput|rate|[kmgtp]?flops|bandwidth|perf|performance|speed_?up|efficiency"
_COST = r"mem(ory)?|max_?rss|energy|visits|bytes|(core|cpu|node)_hours|\w+_time"
_SIZE = (
    r"n|n?[xyz]|[lmk]|((n|num|problem|grid|mesh|matrix)_?)?"
    r"(size|atoms|cells|particles|points|dofs?|unknowns|elements|grid|mesh|resolution|edge)"
)


def slug(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def name(heading: str) -> str:
    """Our word for a heading; RESULT for a column to pass over; else its slug, as a parameter."""
    word = split_unit(heading)[0]
    # "time (min)" may be in minutes, and "time_min" is a minimum.
    is_bare = not heading.strip().endswith((")", "]")) and slug(heading) != "timing_pat"
    if is_bare and re.fullmatch(_RESULTS, slug(heading)):
        return RESULT
    is_time = re.fullmatch(_TIME, word.removesuffix("_pat")) or work_unit(heading)
    if is_time or slug(heading) in ("sec", "secs", "seconds", "ms", "minutes", "hours"):
        return TIME
    if re.fullmatch(_RESULTS, word) or is_rate(heading):
        return RESULT
    word = slug(heading)
    return next((ours for ours, form in _NAMES.items() if re.fullmatch(form, word)), word)


def split_unit(heading: str) -> tuple[str, str]:
    """time_s and "Time in s" give ("time", "s"). Brackets hold a unit, known or not."""
    if per_work := _per_work(heading):
        return TIME, per_work[1]
    if bracketed := re.fullmatch(r"(.+?)[(\[](.*)[)\]]", heading.strip()):
        return slug(bracketed[1]), slug(bracketed[2])
    word, _, unit = slug(heading).rpartition("_")
    return (word.removesuffix("_in"), unit) if unit in UNITS else (slug(heading), "")


def work_unit(heading: str) -> str:
    """For a time such as days/ns, the work that it is the time of; otherwise ""."""
    return per_work[2] if (per_work := _per_work(heading)) else ""


def _per_work(heading: str) -> re.Match[str] | None:
    return re.fullmatch(
        r"(days?|hours?|h|s|ms) ?(?:/|[ _]per[ _]) ?(ns|step)", heading.strip().lower()
    )


def is_rate(heading: str) -> bool:
    """Whether it is known that more of this figure is better."""
    per_time = re.search(
        r"(/ ?|[ _]per[ _])(s|sec|second|h|hour|day)[)\]]?$", heading.lower().strip()
    )
    return bool(per_time or re.fullmatch(_RATE, re.sub(r"_?[(\[].*", "", heading.lower()).strip()))


def is_cost(heading: str) -> bool:
    """Whether it is known that less of this figure is better."""
    word, unit = split_unit(heading)
    return bool(
        re.fullmatch(_COST, word) or re.fullmatch(_COST, slug(heading)) or unit in [*UNITS][1:]
    )


def is_size(heading: str) -> bool:
    return bool(re.fullmatch(_SIZE, slug(heading)))
