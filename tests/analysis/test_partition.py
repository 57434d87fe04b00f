"""The model of `partition`, on tables with a planted answer."""

import numpy as np
import pytest
from synthetic import _META, forge, with_tables

import mpiperf
from mpiperf import analysis
from mpiperf.report import document, html, paper, topics

LEVELS = (8, 4, 2, 1)
# A sweep of memory, over that of a full node: by turns, and with the other cores idle.
BY_TURNS = dict(zip(LEVELS, (1, 0.8, 0.6, 0.5), strict=True))
IN_CACHE = dict(zip(LEVELS, (1, 0.8, 0.3, 0.2), strict=True))
UNCHANGED = dict.fromkeys(LEVELS, 1.0)


def planted(
    folder,
    memory=0.5,
    by_turns=BY_TURNS,
    alone=BY_TURNS,
    busy=1.0,
    sent=0,
    matched=1.0,
    link=None,
    luck=(1, 1, 1, 1),
    rank_0=None,
    other_cores=1.0,
    short_launch=None,
    reached_s=(3, 3, 3, 3),
    rested=(1, 1, 1, 1),
    clock=1.0,
):
    """`memory` of the computing follows the sweep. Each rank sends `sent` bytes a second.

    luck: a factor on each launch's probes of an idle node. rank_0: its columns, if unlike.
    other_cores: a factor on the probes of all but rank 0, which alone is timed on an idle node.
    short_launch: the first launch's columns at 1 on a node, if unlike.
    clock, rested: arithmetic's time on an idle node, at once and in each launch after a long rest.
    """
    rng, ranks = np.random.default_rng(0), np.arange(8)
    provenance = _META["provenance"] | {"spec": {"partition": link or {}}}
    for launch in range(4):
        path = folder / f"case-000/block-{launch:03}/tokens.h5"
        meta = {"study": "s", "method": "tokens", "block": launch, "provenance": provenance}
        forge(path, np.ones((8, 1, 1)), ["all"], profiler="tokens", **meta)
        for level in LEVELS:
            full_s = busy * (matched if level == 1 else 1)
            ratio = (1 - memory + memory * by_turns[level]) * rng.normal(1, 0.002 * (level < 8))
            work = {"time_s": full_s * ratio, "full_s": full_s, "hops": 100.0 * (level < 8)}
            work |= {"ranks_per_node": level, "sent_bytes": float(sent * (level < 8))}
            work |= {"received_bytes": 0.0, "most_hops": work["hops"]}
            work |= (short_launch or {}) if (launch, level) == (0, 1) else {}
            usual = (1, luck[launch] if level < 8 else 1)
            idle = (1, clock if level < 8 else 1)
            rows = [
                (rank, probe, level, is_alone, core * time_s * rng.normal(usual[is_alone], 0.002))
                for is_alone, sweep in enumerate((by_turns, alone or by_turns))
                for probe, time_s in (("memory", sweep[level]), ("compute", idle[is_alone]))
                for rank, core in enumerate([1] if is_alone else [1, other_cores, other_cores])
            ]
            if level == 1:
                rows += [(2, "rested", 1, False, 1.0), (2, "rested", 1, True, rested[launch])]
            rank, probe, count, is_alone, time_s = zip(*rows, strict=True)
            sharing = {"rank": rank, "probe": probe, "ranks_per_node": count, "time_s": time_s}
            tables = {"token_levels": {"rank": ranks} | {k: [v] * 8 for k, v in work.items()}}
            for name, value in (rank_0 or {}).items():
                tables["token_levels"][name][0] = value
            tables |= {"sharing": sharing | {"is_alone": np.array(is_alone, bool)}} if alone else {}
            with_tables(path, tables)
        totals = {"run_s": 1.0, "from_s": 0.5, "touched_bytes": 10**7}
        totals |= {"calls": 100, "side_calls": 0, "bytes": 0, "side_bytes": 0}
        totals |= {"slots": 20, "timeouts": 0, "reached_s": float(reached_s[launch])}
        with_tables(
            path, {"token_ranks": {"rank": ranks} | {k: [v] * 8 for k, v in totals.items()}}
        )
    results = mpiperf.load(folder)
    (section, *_) = sections = topics.build(results)
    assert document.as_json(sections)["partition"]
    return analysis.partition(results).set_index("ranks_per_node"), section


def test_without_a_gain_from_the_cache_the_figure_is_what_was_measured(tmp_path):
    rows, section = planted(tmp_path)

    assert list(rows["computing"]) == pytest.approx([1, 0.9, 0.8, 0.75], abs=0.005)
    assert list(rows["nodes"]) == [1, 2, 4, 8] and not rows["is_bound"].any()
    assert list(rows["node_hours"]) == pytest.approx([1, 1.8, 3.2, 6.0], abs=0.05)
    assert "bound" not in " ".join(section.findings)


@pytest.mark.parametrize("memory", [0, 0.5, 1])
def test_the_gain_from_the_cache_goes_with_the_programs_share_of_memory_time(tmp_path, memory):
    rows, section = planted(tmp_path, memory, alone=IN_CACHE)

    true = [1 - memory + memory * IN_CACHE[level] for level in LEVELS]
    assert list(rows["computing"]) == pytest.approx(true, abs=0.01)
    assert (rows["computing_high"] >= rows["measured"]).all()
    assert ("is modelled" in " ".join(section.findings)) == bool(memory)


def test_the_modelled_gain_may_be_nothing_or_twice_as_large(tmp_path):
    rows, _ = planted(tmp_path, 1, alone=IN_CACHE)

    assert rows["computing_high"][2] == pytest.approx(0.6, abs=0.01)
    assert rows["computing_low"][2] == pytest.approx(0.6 * 0.5**2, abs=0.01)


def test_a_models_range_is_not_published_as_a_95_percent_interval(tmp_path):
    _, section = planted(tmp_path, 1, alone=IN_CACHE)

    for text in (paper.choose_table([section], "").title, html.page([section], "")):
        assert "best and worst cases" in text and "It is the error bar" not in text


def test_a_fast_core_is_not_taken_for_the_gain_from_an_idle_node(tmp_path):
    rows, _ = planted(tmp_path, other_cores=1.4)

    assert list(rows["computing"]) == pytest.approx([1, 0.9, 0.8, 0.75], abs=0.005)


def test_the_interval_allows_for_the_scatter_of_the_probes(tmp_path):
    rows, _ = planted(tmp_path, 1, alone=IN_CACHE, luck=(1.0, 1.3, 1.1, 1.4))

    assert rows["computing_low"][1] < IN_CACHE[1] < 0.9 * rows["computing"][1]


def test_a_cache_that_tokens_say_nothing_of_makes_the_figure_a_bound(tmp_path):
    rows, section = planted(tmp_path, 1, UNCHANGED, IN_CACHE | {4: 1.0})

    assert list(rows["is_bound"]) == [False, False, True, True]
    assert list(rows["computing"]) == pytest.approx([1] * 4, abs=0.01)
    assert rows["computing_low"][1] == pytest.approx(0.2, abs=0.01)
    assert "At 2 and 1 on a node it is only an upper bound" in " ".join(section.findings)


def test_a_small_gain_under_tokens_is_not_multiplied_into_a_large_one(tmp_path):
    slight = dict(zip(LEVELS, (1, 0.94, 0.92, 0.92), strict=True))
    rows, _ = planted(tmp_path, 0.75, slight, IN_CACHE)

    assert list(rows["is_bound"]) == [False, True, True, True]
    assert rows["computing"][1] == pytest.approx(0.94, abs=0.005)


def test_a_node_that_answers_idle_cores_late_makes_every_figure_a_bound(tmp_path):
    rows, section = planted(tmp_path, rested=(0.6, 0.5, 0.6, 0.6))

    assert list(rows["is_bound"]) == [False, True, True, True]
    found = rows.loc[1, ["computing", "computing_low"]]
    assert list(found) == pytest.approx([0.75, 0.75 * 0.5], abs=0.01)
    assert "idle for a while" in " ".join(section.findings)


@pytest.mark.parametrize(("clock", "rested"), [(0.6, (0.6,) * 4), (1, (0.6, 0.6, 1, 0.6))])
def test_a_gain_that_comes_at_once_or_by_chance_is_no_late_one(tmp_path, clock, rested):
    rows, _ = planted(tmp_path, 0, clock=clock, rested=rested)

    assert not rows["is_bound"].any() and rows["computing"][1] == pytest.approx(clock, abs=0.01)


def test_with_no_probe_every_figure_is_a_bound(tmp_path):
    assert list(planted(tmp_path, alone=None)[0]["is_bound"]) == [False, True, True, True]


def test_the_ranks_of_a_node_share_its_link(tmp_path):
    link = {"link_gb_per_s": 1, "latency_us": 100}
    rows, section = planted(tmp_path, 0, busy=0.8, sent=10**8, link=link)

    assert list(rows["network"]) == pytest.approx([0, 0.41, 0.21, 0.11])
    # The messages may take the place of the time in MPI now, or come on top of it.
    assert list(rows["time_low"][1:]) == pytest.approx([1.21, 1.01, 1.0], abs=0.01)
    assert list(rows["time_high"][1:]) == pytest.approx([1.41, 1.21, 1.11], abs=0.01)
    assert section.findings[0].startswith("Keep 8 ranks on a node")


def test_a_level_at_which_other_work_was_timed_has_no_figure(tmp_path):
    rows, section = planted(tmp_path, matched=0.3)

    assert list(rows["computing"].isna()) == [False, False, False, True]
    assert "too little time for 1 on a node" in section.warnings[0]


def test_the_work_that_was_not_matched_widens_the_interval(tmp_path):
    rows, section = planted(tmp_path, matched=0.6)

    found = rows.loc[1, ["measured", "measured_low", "measured_high"]]
    assert list(found) == pytest.approx([0.75, 0.6, 0.85], abs=0.005)
    assert "from 500 ms to 3.00 s into the job" in " ".join(section.findings)
    assert section.warnings[0].startswith("About 40% of the job's computing")


def test_a_launch_that_missed_work_which_the_others_timed_is_left_out(tmp_path):
    rows, _ = planted(tmp_path, short_launch={"time_s": 0.55, "full_s": 0.55})

    assert (rows["measured"][1], rows["launches"][1]) == (pytest.approx(0.75, abs=0.005), 3)


def test_work_that_only_the_furthest_launch_met_is_allowed_for_in_full(tmp_path):
    late = {"time_s": 0.7 * 0.75, "full_s": 0.7}
    rows, section = planted(tmp_path, short_launch=late, reached_s=(4, 3, 3, 3))

    assert rows["measured_high"][1] == pytest.approx(0.75 + 0.3 * 0.25, abs=0.005)
    assert section.warnings[0].startswith("About 30% of the job's computing")


@pytest.mark.parametrize(
    ("late_s", "sleep_s", "untimed"), [(0, 0, 0), (1, 0, 0.5), (1, 3, 0.2), (1, 98, 0)]
)
def test_what_only_the_first_launch_did_widens_the_interval(tmp_path, late_s, sleep_s, untimed):
    planted(tmp_path)
    for path in tmp_path.rglob("tokens.h5"):
        sampled = {"name": ["usual"] * 4, "share": [1.0] * 4, "full_share": [1.0] * 4}
        with_tables(path, {"token_functions": sampled | {"ranks_per_node": LEVELS}})

    # Its first bin ends before the tokens would begin.
    names = ["set_up", "usual", "late", "sleep", "MPI"]
    times_s = [1.0, 0, 0, 0, 0, 0, 1, late_s, sleep_s, 7]
    path, provenance = tmp_path / "plain.h5", _META["provenance"] | {"spec": {"partition": {}}}
    forge(path, np.ones((8, 1, 1)), ["all"], study="s", block=9, provenance=provenance)
    tables = {
        "mpi_ranks": {"rank": [0], "init_s": [0.5], "running_s": [1.0], "off_core_s": [0.0]},
        "sampled_ranks": {"rank": [0]},
        "part_names": {"name": names, "activity": [*["computing"] * 3, "sleep", "MPI"]},
        "part_times": {"part": range(5)},
        "part_history": {"part": [*range(5)] * 2, "bin": np.repeat([0, 1], 5), "time_s": times_s},
        "history_bins": {"end_s": [1.0, 2.0]},
    }
    with_tables(path, tables)

    alone = analysis.partition(mpiperf.load(tmp_path)).iloc[-1]
    ends = [0.75 * (1 - untimed / 2), 0.75 + 0.25 * untimed]
    assert [alone["measured_low"], alone["measured_high"]] == pytest.approx(ends, abs=0.005)


def test_the_job_gains_nothing_if_the_rank_that_all_wait_for_does_not(tmp_path):
    rows, section = planted(tmp_path, 1, busy=0.7, rank_0={"time_s": 1.0, "full_s": 1.0})

    assert rows["computing"][1] < 0.6 and list(rows["time"]) == pytest.approx([1] * 4, abs=0.01)
    assert section.findings[0].startswith("Keep 8 ranks on a node")


@pytest.mark.parametrize(("busy", "longest"), [(0.6, 1.0), (0.98, 0.98 * 0.75 + 2 * 0.02)])
def test_what_ranks_save_may_become_waiting_if_all_of_them_wait(tmp_path, busy, longest):
    rows, _ = planted(tmp_path, busy=busy)

    assert rows["time_high"][1] == pytest.approx(longest, abs=0.005)


def test_the_two_directions_of_a_link_may_work_at_once_or_take_turns(tmp_path):
    link = {"link_gb_per_s": 1, "latency_us": 1e-6}
    rows, _ = planted(tmp_path, 0, sent=10**8, link=link, rank_0={"received_bytes": 7e8})

    # Alone on its node, rank 0 sends 0.1 of what the link can carry, and receives 0.7.
    assert rows["network"][1] == pytest.approx((0.7 + 0.8) / 2)
