"""A page opens with its answer, and its first picture shows the same numbers."""

import re
import shutil
from collections import Counter
from html import unescape
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from harness import ROOT
from played import play
from synthetic import changed, forge, in_step, profiled, sampled, with_samples

import mpiperf
from mpiperf.report import flame, html, topics, words
from mpiperf.report.figures import FigureSize, render
from mpiperf.report.sections import partition
from mpiperf.stats.intervals import Interval


def sections(path):
    return {section.title: section for section in topics.build(mpiperf.load(path))}


def text_of(markup):
    return " ".join(unescape(re.sub("<[^>]*>", "", markup)).split())


def opening(path):
    """The line under the title, and the bold answer."""
    page = html.page(topics.build(mpiperf.load(path)), "title")
    return [text_of(re.search(f"<{tag}>(.*?)</{tag}>", page, re.S)[1]) for tag in ("p", "strong")]


def labels(figure, size=None):
    svg = ElementTree.fromstring(render(figure, "svg", size))
    return [text.text for text in svg.findall(".//{*}text")]


def recorded(name, folder):
    shutil.unpack_archive(ROOT / f"analysis/recorded/{name}.tar.xz", folder / "out")
    return sections(folder / "out")


def most_alike(texts):
    """How many of the texts end in the same words, but for their numbers."""
    return max(Counter(re.sub(r"[-+\d.]", "", text)[-30:] for text in texts).values())


def test_a_run_opens_with_one_sentence_of_its_diagnosis_and_not_with_its_length(tmp_path):
    about, answer = opening(profiled(tmp_path / "run.h5", in_step(0.1, 0.02)))

    assert answer.startswith("Load imbalance costs") and "Try" not in answer
    assert "with 2 ranks on 1 node takes" in about


def test_a_study_with_no_diagnosis_opens_with_its_time(tmp_path):
    play(tmp_path, {"blocks": 2})

    assert opening(tmp_path / "out")[1].startswith("A run of true")


@pytest.mark.parametrize("stopped", [False, True])
def test_a_table_of_times_is_shown_only_if_it_holds_a_time(tmp_path, stopped):
    path = sampled(tmp_path / "run.h5", [[("main solve", 1.0)]], {"stopped": stopped})

    assert bool(sections(path)["Measured times"].tables[0].rows) != stopped


def test_the_sentence_the_table_and_the_picture_divide_the_time_alike(tmp_path):
    path = profiled(tmp_path / "run.h5", in_step(0.1, 0.1))
    with_samples(path, [[("MPI", 0.2), *[("main solve", 0.1)] * 20]] * 2)

    def asleep(run):
        names = pd.DataFrame(run.tables["part_names"]).replace({"activity": {"computing": "sleep"}})
        return {"tables": {**run.tables, "part_names": names}}

    results = changed(mpiperf.load(path), asleep)
    section = next(s for s in topics.build(results) if s.title == "Where the time goes")

    assert "The ranks' time is 100% sleep." in section.findings[-1]
    assert section.tables[1].rows[0]["sleep"] == "2.00 s"
    assert "sleep" in labels(section.figures[0])


def test_the_costliest_mpi_call_is_set_against_the_whole_run(tmp_path):
    found = sections(profiled(tmp_path / "run.h5", in_step(0.1, 0.09)))["Where MPI's time goes"]

    assert "100% of the time in MPI and 5.0% of all the time after start-up" in found.findings[0]


def test_the_flame_graph_keeps_a_functions_own_name_at_any_width():
    names = ["main", "Foam::DICPreconditioner::precondition", "Foam::regIOobject::writeObject"]
    tree = {"name": names, "parent": [-1, 0, 0], "total_s": [100, 12, 6], "activity": "computing"}
    figure = flame.figure(pd.DataFrame(tree))

    assert labels(figure)[-3:] == ["main", "precondition", "writeOb…"]
    assert labels(figure, FigureSize(5, 8))[-2:] == ["main", "precond…"]


def test_a_tunings_picture_has_the_gain_of_its_answer(tmp_path):
    keys = {"command": ["true", "{a}"], "params": {"a": [1, 2, 3]}, "ranks": [1, 2]}
    keys |= {"tune": "time", "whole": True, "budget": 40}
    play(tmp_path, keys, lambda run: {"step_s": 0.02 / (1 + run.case.number)}, noise=0.02)
    section, method = sections(tmp_path / "out").values()
    gain, low, high = (section.data["tuning"][key] for key in ("percent", "ci_low", "ci_high"))

    assert f"cuts the time by {-gain:.1f}% ({-high:.1f}% to {-low:.1f}%)." in section.findings[0]
    confirmed = words.percents((gain, low, high))
    assert [text for text in labels(section.figures[0]) if " to " in text] == [confirmed]
    assert section.tables[0].rows[0]["measured again"] == confirmed
    assert not method.notes  # a tuning has no blocks
    assert "launcher of the last case" in [row["item"] for row in method.tables[0].rows]


@pytest.mark.parametrize(("low", "verdict"), [(0.42, "It is undecided"), (0.98, "Keep 2 ranks")])
def test_full_nodes_are_not_advised_while_a_large_gain_is_possible(low, verdict):
    ratios = dict.fromkeys(("time", "node_hours", "computing", "measured"), Interval(1, low, 1.7))
    levels = [SimpleNamespace(ranks_per_node=count, **ratios) for count in (2, 1)]

    assert next(partition._choice(SimpleNamespace(levels=levels))).startswith(verdict)


def test_a_sweep_of_races_is_counted_and_not_told_case_by_case(tmp_path):
    def launch(run):
        return {"step_s": 0.004 * run.case.params["n"] if run.arm.is_later_variant else 0.01}

    keys = {"command": ["echo", "{n}"], "params": {"n": [1, 2, 3, 4, 5]}, "blocks": 3}
    keys["variant"] = {"old": {}, "new": {"env": {"FAST": "1"}}}
    section = topics.build(play(tmp_path, keys, launch))[0]
    counts, extremes, _ = section.findings

    assert counts == "Of 5 comparisons with old, the variant is slower in 3 and faster in 2."
    assert re.findall(r"new at n=(\d)", extremes) == ["1", "5"]
    assert [len(table.rows) for table in section.tables] == [5, 0]


def test_many_profilers_reasons_are_a_table_and_not_like_sentences(tmp_path):
    startups_s, rng = {"baseline": 0.5, "mpip": 1, "tau": 2, "scorep": 3}, np.random.default_rng(0)
    place = {"study": "s", "compared": [*startups_s][1:], "why_launches": "it was asked for"}
    for block in range(4):
        for arm, startup_s in startups_s.items():
            times = np.full((2, 9, 1), 0.1 * rng.normal(1, 1e-4))
            file = tmp_path / f"{block}-{arm}.h5"
            forge(file, times, ["k"], startup_s=startup_s, block=block, profiler=arm, **place)
    advice = sections(tmp_path)["Which profilers are cheap enough"]

    assert "(" not in advice.findings[0] and len(advice.tables[0].rows) == 3


def test_many_profiles_are_one_sentence(tmp_path):
    assert recorded("profilers", tmp_path)["What the profilers showed"].findings == [
        "Of 6 profiles by other tools, the costliest call is MPI_Alltoallv in 4 and MPI_Init in 2."
    ]


def test_a_sweep_of_many_problems_is_summed_up(tmp_path):
    def launch(run):
        return {"step_s": 0.01 * (1 + run.case.params["n"] / run.case.layout.ranks)}

    keys = {"command": ["echo", "{n}"], "params": {"n": [1, 2, 4, 8]}, "ranks": [1, 2]}
    play(tmp_path, keys | {"blocks": 3, "scaling": "strong"}, launch)
    found = sections(tmp_path / "out")
    (winners, _), (efficiency, *_) = (
        found[key].findings for key in ("Layouts compared", "Scaling")
    )

    assert winners.endswith("2 ranks on 1 node in 4. Its lead is significant in 4 of them.")
    assert re.findall(r"with n=(\d)", efficiency) == ["1", "8"]


def test_a_coupling_study_opens_with_a_picture_of_its_answer(tmp_path):
    section = recorded("coupling", tmp_path)["Predicting a step from its kernels"]
    means = re.findall(r"[\d.]+%(?!\))", section.findings[0])

    assert len(means) == 4 and set(means) <= set(labels(section.figures[0]))
    assert most_alike(section.notes) == most_alike(section.findings) == 1
