"""Imports run one way."""

import ast
from graphlib import TopologicalSorter

from harness import ROOT

import mpiperf

LAYERS = [
    *("__version__", "core", "system", "apps", "rank", "launch", "profilers", "stats", "store"),
    *("report", "topics", "study", "analysis", "cli", "__main__", "__init__"),
]


def imports(folder):
    """(file, the parts of a name that it imports), with relative names made absolute."""
    for file in sorted((ROOT / folder).rglob("*.py")):
        package = file.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = [*package[: len(package) - node.level + 1]] if node.level else []
                base += node.module.split(".") if node.module else []
                yield from ((file, [*base, alias.name]) for alias in node.names)


def test_each_layer_imports_only_those_below_it_and_never_the_solvers():
    for file, name in imports("mpiperf"):
        own = file.relative_to(ROOT).parts[1].removesuffix(".py")
        assert name[0] not in ("mpiperf_solvers", "solvers"), file
        if name[0] == "mpiperf":
            assert LAYERS.index(name[1]) <= LAYERS.index(own), (file, name)


def test_the_solvers_use_only_the_public_api():
    used = {".".join(name[1:]) for _, name in imports("solvers") if name[0] == "mpiperf"}

    assert used and used <= {"", *mpiperf.__all__}


def test_analysis_stands_on_neither_launching_nor_ranks():
    for layer in ("profilers", "store", "stats", "report", "topics"):
        for file, name in imports(f"mpiperf/{layer}"):
            assert name[:2] not in (["mpiperf", "launch"], ["mpiperf", "rank"]), file


def test_a_study_is_planned_and_judged_without_being_executed():
    for folder, later in {"plan": {"judge", "execute"}, "judge": {"execute"}}.items():
        for file, name in imports(f"mpiperf/study/{folder}"):
            assert name[:2] != ["mpiperf", "study"] or name[2] not in later, file


def test_no_modules_import_each_other_in_a_circle():
    def module(file):
        return ".".join(file.relative_to(ROOT).with_suffix("").parts)

    modules = set(map(module, (ROOT / "mpiperf").rglob("*.py")))
    sorter = TopologicalSorter()
    for file, name in imports("mpiperf"):
        sorter.add(module(file), *modules & {".".join(name), ".".join(name[:-1])})

    assert "mpiperf.study.plan.spec" in list(sorter.static_order())  # a circle raises
