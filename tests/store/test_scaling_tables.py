"""Tables of whole times, as people and other tools write them."""

import json

import pytest

from mpiperf import InputError
from mpiperf.cli.sources import read_tables
from mpiperf.store.spreadsheet import is_table
from mpiperf.store.tables.columns import ColumnChoice

TIMES = {1: 100.5, 2: 51.0, 4: 26.25, 8: 14.0}
EXPECTED = {ranks: [pytest.approx(time)] for ranks, time in TIMES.items()}


def cases(tmp_path, text, name="times.csv", metric="", **columns):
    (path := tmp_path / name).write_text(text)
    assert is_table(path, bool(columns))
    return read_tables([path], ColumnChoice(columns, metric))[0]


def read(*args, **more):
    found = cases(*args, **more)
    assert len({case.ranks for case in found}) == len(found)
    return {c.ranks: [*c.values("wall_s"), *c.values("step_s")] for c in found}


def table(heading, row):
    return heading + "\n" + "".join(row(*pair) + "\n" for pair in TIMES.items())


@pytest.mark.parametrize(
    "text",
    [
        table("ranks,time_s", "{},{}".format),
        table("kernels,ranks,runtime", "step,{},{}".format),
        table("Strong scaling: ranks, time\n\nNo. Cores,Wall Time (sec)", "{},{}".format),
        table("# np  time (ms)", lambda p, t: f"{p}  {1000 * t}"),
        table("Processes;Elapsed", lambda p, t: f"{p};{t}".replace(".", ",")),
        table("| p | seconds |\n|--:|--:|", "| {} | {} |".format),
        table("result:\nntasks | timing_pat\n-------+-----", "{} | {}".format),
        table("NTasks|Elapsed", lambda p, t: f"{p}|0-00:{t // 60:02.0f}:{t % 60:05.2f}"),
        table("ranks,time_minutes", lambda p, t: f"{p}.000,{t / 60}"),
        table("name,ranks,time", "run{0},{0},{1}".format),
        table("nprocs,memory,wall_time,comm_time,speedup", lambda p, t: f"{p},{9 / p},{t},1,{p}"),
        table("ranks,time_s", "{},{}".format) + "16,\n",
        table("nprocs,time_min,time_avg,time_max", lambda p, t: f"{p},{t - 1},{t},{t + 1}"),
        table("# strong scaling\n#procs #time (s)", "{} {}   # packed".format),
        table("ranks,days/ns", lambda p, t: f"{p},{t / 86400}"),
        table("ranks,hours/ns", lambda p, t: f"{p},{t / 3600}"),
        table("JobID|NTasks|Elapsed|State", "{0}|{0}|{1}|COMPLETED\n{0}.batch|1|1|COMPLETED".format)
        + "16|16|3|TIMEOUT\n17|32|1|CANCELLED by 0\n",
    ],
)
def test_one_table_in_many_forms(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_rows_that_differ_only_in_known_results_are_repeats_and_others_are_asked_about(tmp_path):
    text = table(
        "ranks,time,memory,job", lambda p, t: f"{p},{t},{t / 7},{p}1\n{p},{t + 1},{t},{p}2"
    )

    assert read(tmp_path, text) == {ranks: [time, time + 1] for ranks, time in TIMES.items()}
    with pytest.raises(InputError, match=r"'energy' may be a parameter, or a result.*--column"):
        read(tmp_path, text.replace("memory", "energy"))


@pytest.mark.parametrize("heading", ["solver", "max_iter", "t"])
def test_unlike_cases_are_never_pooled(tmp_path, heading):
    text = table(f"ranks,time,{heading}", lambda p, t: f"{p},{t},10\n{p},{3 * t},30")
    assert [case.params for case in cases(tmp_path, text)] == [{heading: 10}, {heading: 30}] * 4


@pytest.mark.parametrize("row", ["#DIV/0!,100", "n/a,100", ",100", "Total,191", "-,ms"])
def test_a_bad_first_row_is_named(tmp_path, row):
    with pytest.raises(InputError, match="line 2"):
        read(tmp_path, table(f"ranks,time\n{row}", "{},{}".format))


def test_counts_with_a_thousands_mark(tmp_path):
    assert list(read(tmp_path, "ranks;time\n500;9\n1.000;5\n2.000;3\n")) == [500, 1000, 2000]


@pytest.mark.parametrize(
    ("heading", "row", "stated"),
    [
        ("ranks", "64", (64, None, None)),
        ("nodes", "2", (None, None, 2)),
        ("nodes,ranks", "2,64", (64, 32, 2)),
        ("nodes,tasks per node", "2,32", (64, 32, 2)),
    ],
)
def test_only_what_a_table_says_of_nodes_is_claimed(tmp_path, heading, row, stated):
    (case,) = cases(tmp_path, f"{heading},time\n{row},5\n")
    assert (tuple(case.stated.values()), case.params) == (stated, {})


def test_named_columns_alone_are_read(tmp_path):
    text = table("ranks,Width,Took,time,ns/day", lambda p, t: f"7,{p},{t / 60},1,{1 / t}")
    assert read(tmp_path, text, ranks="width", time_minutes="Took") == EXPECTED
    assert read(tmp_path, text, ranks="Width", rate="ns/day") == EXPECTED
    assert read(tmp_path, text, metric="ns/day", ranks="Width") == EXPECTED


@pytest.mark.parametrize(
    ("heading", "columns", "message"),
    [
        ("a,b,c", {}, "no heading names a time.*'a', 'b', 'c'.*--column"),
        ("ranks,solve_time,io_time", {}, "no heading names a time.*'solve_time'.*--column"),
        ("ranks,n,core hours", {}, "no heading names a time.*'core hours'.*--column"),
        ("ranks,elapsed,runtime", {}, "any of 'elapsed', 'runtime'.*--column"),
        ("ranks,n,time (ms/atom)", {}, "unit of .* is unclear"),
        ("ranks,n,score", {"metric": "score"}, "more or less of 'score'.*rate=HEADING"),
        ("ranks,tasks,time", {}, "two columns are 'ranks'.*--column"),
        ("ranks,n,time_min", {"time": "time_min"}, "unit of 'time_min'.*time_minutes="),
        ("a,b,c", {"ranks": "a", "time": "d"}, "no one column is headed 'd'.*'a', 'b', 'c'"),
        ("a,b,c", {"ranks": "a"}, "one must be the time"),
        ("a,b,ns/day", {"ranks": "a", "time": "ns/day"}, "looks like a speed"),
    ],
)
def test_an_unclear_table_is_refused_with_the_option_to_give(tmp_path, heading, columns, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table(heading, "{0},{0},{1}".format), **columns)


EXTRAP = {
    "in.txt": "# mine\nPARAMETER p\nPOINTS (1) (2) (4) (8)\nREGION main\nMETRIC time\n"
    + "".join(f"DATA {time}\n" for time in TIMES.values())
    + "METRIC visits\n"
    + "DATA 3\n" * 4,
    "in.json": json.dumps(
        {
            "parameters": ["p"],
            "measurements": {
                "main": {"time": [{"point": [p], "values": [t]} for p, t in TIMES.items()]}
            },
        }
    ),
    "old.json": json.dumps(
        {
            "callpaths": [{"id": 1, "name": "main"}],
            "metrics": [{"id": 1, "name": "time"}],
            "parameters": [{"id": 1, "name": "p"}],
            "coordinates": [
                {"id": p, "parameter_value_pairs": [{"parameter_id": 1, "parameter_value": p}]}
                for p in TIMES
            ],
            "measurements": [
                {"callpath_id": 1, "coordinate_id": p, "metric_id": 1, "value": t}
                for p, t in TIMES.items()
            ],
        }
    ),
    "in.jsonl": "\n".join(
        json.dumps({"params": {"p": p}, "callpath": path, "metric": "time", "value": share * t})
        for p, t in TIMES.items()
        for path, share in (("step->fft", 0.5), ("step", 1))
    ),
}


@pytest.mark.parametrize("name", EXTRAP)
def test_extraps_files(tmp_path, name):
    assert read(tmp_path, EXTRAP[name], name) == EXPECTED
    with pytest.raises(InputError, match=r"cut short|lines of DATA"):
        read(tmp_path, EXTRAP[name][:-8], name)


def test_extraps_call_paths_are_not_guessed_among(tmp_path):
    text = EXTRAP["in.jsonl"].replace("step", "main")
    with pytest.raises(InputError, match="any of 'main->fft time', 'main time'"):
        read(tmp_path, text, "in.jsonl")
    assert read(tmp_path, text, "in.jsonl", metric="main time") == EXPECTED


@pytest.mark.parametrize("scanned", [True, False])
def test_hyperfines_json_without_its_failed_runs(tmp_path, scanned):
    results = [
        {"command": f"mpirun -np {p} ./a.out 2", "times": [t, 0.1], "exit_codes": [0, 1]}
        | ({"parameters": {"k": str(p)}} if scanned else {})
        for p, t in TIMES.items()
    ]
    found = cases(tmp_path, json.dumps({"results": results}), "h.json")
    assert {case.ranks: list(case.values("wall_s")) for case in found} == EXPECTED
    assert len({repr(case.params) for case in found}) == 1


def test_reframes_perflog_without_its_failed_jobs(tmp_path):
    heading = "result|job_completion_time|info|jobid|num_tasks|t_value|t_unit|fom_value|fom_unit"
    row = "pass|2025-01-01|Melt %num_tasks={0} %n=8 /ab{0} @big:cpu+gnu|{0}|{0}|{1}|s|7|ns/day"
    text = table(heading, row.format) + row.replace("pass", "fail").format(16, 1)
    assert read(tmp_path, text, "Melt.log") == EXPECTED
    case = cases(tmp_path, text, "Melt.log")[0]
    assert (case.target, case.params, case.setting) == (
        "Melt",
        {"n": 8},
        {"machine": "big:cpu+gnu"},
    )


def test_a_folder_of_older_perflogs(tmp_path):
    for p, t in TIMES.items():
        start = f"2020-01-01|reframe 3.0|Melt_{p} on big:cpu using gnu|jobid={p}|num_tasks={p}"
        lines = [
            f"{start}|{one}|ref=0 (l=None, u=None)|{u}"
            for one, u in [(f"runtime={t * 1e3}", "ms"), ("rate=3", "ns/day")]
        ]
        (tmp_path / f"Melt_{p}.log").write_text("\n".join(lines))

    assert is_table(tmp_path)
    found, _ = read_tables([tmp_path], ColumnChoice())
    assert {case.ranks: list(case.values("wall_s")) for case in found} == EXPECTED
    assert {case.target for case in found} == {"Melt"}


def test_other_text_is_no_table(tmp_path):
    (tmp_path / "notes.txt").write_text("The time it took\n1 2\n")
    (tmp_path / "trace.json").write_text('{"traceEvents": []}')
    assert not any(map(is_table, [tmp_path, *tmp_path.iterdir()]))


def test_failed_jobs_are_left_out_of_named_columns_too(tmp_path):
    text = table("N|Took|State", "{}|{}|COMPLETED".format) + "16|1|TIMEOUT\n"

    assert read(tmp_path, text, ranks="N", time="Took") == EXPECTED


def test_jubes_results_are_no_parameters_and_its_constant_tasks_no_ranks(tmp_path):
    heading = "result:\nnnodes | ntasks | timing_pat | niter_pat\n-------+-----+-----+-----"
    found = cases(tmp_path, table(heading, "{0} | 32 | {1} | {0}.5".format), "result.dat")

    assert [(case.stated["nodes"], case.params) for case in found] == [(n, {}) for n in TIMES]


PERFLOG = "result|job_completion_time|jobid|name|num_tasks|t_value|t_unit"


def test_a_reframe_parameter_is_kept_whatever_its_name_holds(tmp_path):
    rows = "pass|1|1{0}|heat %scale=1|{0}|{1}|s\npass|1|2{0}|heat %scale=9|{0}|9{1}|s"
    found = cases(tmp_path, table(PERFLOG, rows.format), "heat.log")

    assert [case.params for case in found] == [{"scale": 1}, {"scale": 9}] * 4


def test_a_perflog_with_no_time_does_not_hide_the_others(tmp_path):
    (tmp_path / "heat.log").write_text(table(PERFLOG, "pass|1|{0}|heat|{0}|{1}|s".format))
    (tmp_path / "md.log").write_text(table(PERFLOG, "pass|1|{0}|md|{0}|{1}|ns/day".format))
    found, notes = read_tables([tmp_path], ColumnChoice())

    assert {case.target for case in found} == {"heat"} and "md.log" in notes[0]


@pytest.mark.parametrize(
    "launch",
    [
        "srun -N 2 --ntasks-per-node={}",
        "srun --cpu-bind cores -N2 -n {1}",
        "mpirun --mca btl self -np {1}",
    ],
)
def test_hyperfines_ranks_are_the_launchers_and_its_reference_is_left_out(tmp_path, launch):
    results = [{"command": "./serial", "times": [1.0]}] + [
        {
            "command": f"{launch.format(p, 2 * p)} ./app -n 512",
            "times": [t],
            "parameters": {"k": str(p if "{}" in launch else 2 * p)},
        }
        for p, t in TIMES.items()
    ]
    found = cases(tmp_path, json.dumps({"results": results}), "h.json")

    assert [(case.ranks, case.params) for case in found] == [(2 * p, {}) for p in TIMES]


def test_text_that_cannot_be_placed_names_the_option_for_tables(cli):
    cli.write("times.txt", "width took\n1 9\n2 5\n4 3\n")

    assert "--column" in cli("predict", "times.txt", "-n", 8, status=2).stderr


@pytest.mark.parametrize(("scaling", "efficiency"), [("", None), ("weak", 1), ("strong", 1 / 8)])
def test_a_time_that_never_falls_is_not_taken_for_perfect_weak_scaling(cli, scaling, efficiency):
    cli.write("t.csv", table("ranks,time,scaling", lambda p, t: f"{p},9,{scaling}"))
    shown = json.loads(cli("show", "t.csv", "--json").stdout)

    assert shown["scaling_series"][-1]["efficiency"] == pytest.approx(efficiency)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ranks,time,unit\n1,160,ms\n2,80,ms\n4,40,ms", "speaks of ms"),
        ("# ranks time\n# [-] [ms]\n1 160\n2 80\n4 40", "speaks of ms"),
        ("Times in minutes\nranks,time\n1,160\n2,80\n4,40", "speaks of minutes"),
        ("# ranks time\n1 160\n2 80\n4 40\n\n\n1 16\n2 8\n4 4", "line 7 begins a second"),
    ],
)
def test_what_the_file_says_beside_its_headings_is_not_ignored(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize(("names", "params"), [("aaab", 2), ("abcd", 1), ("aaaa", 1)])
def test_jobs_of_two_names_are_two_problems_unless_each_count_has_its_own(tmp_path, names, params):
    rows = [f"{name}|{2**n}|00:{40 >> n:02}:00|COMPLETED|0:0" for n, name in enumerate(names)]
    found = cases(tmp_path, "\n".join(["JobName|NNodes|Elapsed|State|ExitCode", *rows]))
    assert len(found) == 4 and len({str(case.params) for case in found}) == params
