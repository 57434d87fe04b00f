"""Imports run one way."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

from harness import ROOT

import mpiperf


def documented_layers():
    """The folders of the table in the manual, from the lowest."""
    page = (ROOT / "docs/extending/architecture.md").read_text()
    return re.findall(r"^\| `(\w+)(?:/|\.py)` \|", page, re.M)


LAYERS = ["__version__", *documented_layers(), "__main__", "__init__"]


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


def test_the_manual_lists_every_layer():
    present = {file.relative_to(ROOT).parts[1] for file in (ROOT / "mpiperf").rglob("*.py")}
    assert {name.removesuffix(".py") for name in present} == set(LAYERS[1:])


def test_reading_results_stands_on_neither_launching_nor_ranks():
    for layer in ("profilers", "store", "stats", "analysis", "report"):
        for file, name in imports(f"mpiperf/{layer}"):
            assert name[:2] not in (["mpiperf", "launch"], ["mpiperf", "rank"]), file
            assert name[:2] != ["mpiperf", "study"], file


def test_an_analysis_opens_no_file_and_makes_no_sentence():
    may_use = {"frames", "results", "tables"}  # of the store: tables in memory
    for file, name in imports("mpiperf/analysis"):
        assert name[0] not in ("h5py", "os", "io") and name != ["pathlib", "Path"], file
        assert name[:2] != ["mpiperf", "store"] or name[2] in may_use, (file, name)

    for file in (ROOT / "mpiperf/analysis").rglob("*.py"):
        source = file.read_text()
        if "InputError" not in source:  # a refusal names its cause and its remedy
            assert not sentences(source), file
    assert sentences(
        'def f():\n    "It is a doc string."\n    return "It is too slow to use."'
    ) == ["It is too slow to use."]


def sentences(source):
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    return [text for text in texts if isinstance(text, str) and len(text.split()) > 5]


def test_a_class_name_means_one_thing():
    source = "".join(file.read_text() for file in (ROOT / "mpiperf").rglob("*.py"))
    counts = Counter(re.findall(r"^class (\w+)", source, re.M))
    assert [name for name, count in counts.items() if count > 1] == []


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
