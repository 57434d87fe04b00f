import pytest

from mpiperf import InputError
from mpiperf.analysis.kernel_coupling import model as coupling
from mpiperf.cli.sources import read_tables
from mpiperf.store.tables.columns import ColumnChoice

ROWS = [
    ("A", 1),
    ("B", 2),
    ("C", 3),
    ("D", 4),
    ("A+B", 2.7),
    ("B+C", 5.5),
    ("C+D", 6.3),
    ("D+A", 5),
]
CLEAN = "kernels,time_s\n" + "".join(f"{name},{time}\n" for name, time in ROWS)


def read(tmp_path, text):
    path = tmp_path / "times.CSV"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_tables([path], ColumnChoice())[0]


def rows(heading, form):
    return heading + "\n" + "".join(form(name, time) + "\n" for name, time in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , ").replace("+", " + "),
        CLEAN.replace("+", " -> ").replace("\n", ",,\n"),
        "Timings, March\n\n" + CLEAN.replace("\nA+B", "\n,\n# chains\nkernels,time_s\nA+B"),
        CLEAN.replace("A+B", "a+b").replace("kernels,time_s", "Kernel,TIME"),
        rows("Time (ms),Chain,Notes", lambda name, time: f'"{time * 1000:,.1f}",{name},on {time}'),
        rows("kernel;time [µs]", lambda name, time: f"{name};{time * 1e6:,.0f}".replace(",", ".")),
        rows("kernel,time", lambda name, time: f"{name},{time * 1000} ms"),
        rows("kernel,seconds,passes", lambda name, time: f"{name},{time:.3f}D+02,100"),
    ],
)
def test_the_worked_example_as_people_save_it(tmp_path, text):
    (estimate,) = coupling.estimates(read(tmp_path, text))
    assert estimate.times["coupling"] == pytest.approx(9.789880, abs=5e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "headings"),
        ("kernels,time_s\n", "no rows"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("time_s", "time (min)"), "unit"),
        (CLEAN.replace("2.7", "2,7"), "line 6 has 3 cells"),
        (CLEAN.replace("2.7", "n/a"), "line 6: the time is 'n/a'"),
        (CLEAN.replace("2.7", "-2.7"), "above 0"),
        (CLEAN.replace("2.7", "1e999"), "above 0"),
        (CLEAN.replace("2.7", ""), "nothing under time"),
        ("kernels;time\nA;1,250\nB;2,500\n", "decimal mark or a thousands mark"),
        (CLEAN.replace("+", ""), "AB looks like a chain"),
        (CLEAN.replace("D+A,5\n", ""), "lacks D\\+A"),
        (CLEAN.replace("A+B", "A+C"), "not adjacent"),
        (CLEAN.replace("A+B", "A+E"), "unknown kernel 'E'"),
        (CLEAN + "A+B+C+D,9.8\n", "line 10: a chain of 4 kernels is circular"),
        (CLEAN + "A,1.1\n", "line 10 gives A again"),
        (CLEAN + "Total,29.5\n", "may be a sum"),
        (rows("kernels,time,n", lambda name, time: f"{name},{time},{'8' * (name == 'A')}"), "no n"),
        (rows("kernels,time,jitter", lambda name, time: f"{name},{time},{time / 7}"), "parameters"),
        (rows("kernels,time,held out", lambda name, time: f"{name},{time},maybe"), "yes or no"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"times.CSV: .*{message}"):
        read(tmp_path, text)


def test_cases_runs_positions_and_whole_steps(tmp_path):
    lines = ["N,MPI ranks,run,position,kernels,time_s,held_out"]
    for n, held in ((8, "no"), (16, "YES")):
        for run in (1, 2):
            lone = [
                f"{n},4,{run},{place},{name},{n * run},{held}" for place, name in enumerate("ABAC")
            ]
            lines += [*reversed(lone), f"{n},4,{run},,Step,{5 * n * run},{held}"]
    small, large = read(tmp_path, "\n".join(lines))
    assert (small.params, small.ranks, small.order) == ({"n": 8}, 4, tuple("ABAC"))
    assert list(small.values("step_s")) == [40, 80]
    assert (small.held_out, large.held_out) == (False, True)
    assert coupling.estimates([small, large])[1].error("scaled_summation") == pytest.approx(0)
