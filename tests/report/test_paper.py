"""Tables that LaTeX compiles, and figures of a given width."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import ROOT, need
from synthetic import DATA, forge

import mpiperf
from mpiperf import Table
from mpiperf.report import paper, topics
from mpiperf.report.figures import render

COSTS = {"mpi": 0.01, "tau": 0.3, "mpip": 0.08}  # at n = 16, and in inverse proportion to n
AWKWARD = ["[a]_b^c", "*50% & #1 {x}", r"\input{/etc/passwd} $y$ ~", '--old <b>|"q"', "é ∂ₜ 漢 µs"]


def sweep(folder, sizes=(16, 32, 64, 128), ranks=(2,)):
    rng, place = np.random.default_rng(0), {"study": "s", "compared": list(COSTS)}
    place["why_launches"] = "that method was asked for"
    for case, (count, n) in enumerate((count, n) for count in ranks for n in sizes):
        for block in range(4):
            for arm, cost in {"baseline": 0, **COSTS}.items():
                times = np.full((count, 9, 1), 0.01 * (1 + cost * 16 / n) * rng.normal(1, 1e-4))
                file = folder / "sweep" / f"{case}-{block}-{arm}.h5"
                forge(
                    file,
                    times,
                    ["k"],
                    case=case,
                    block=block,
                    profiler=arm,
                    params={"n": n},
                    **place,
                )
    return topics.build(mpiperf.load(folder / "sweep"))


def compiled(folder, *tables):
    """LaTeX's log, for a two-column article with no package."""
    need(shutil.which("pdflatex"), "pdflatex is not installed")
    body = "".join(rf"\input{{{table}}}" for table in tables)
    text = rf"\documentclass[twocolumn]{{article}}\begin{{document}}A{body}\end{{document}}"
    (folder / "paper.tex").write_text(text)
    argv = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_a_sweep_is_one_sentence_and_a_table_of_profilers_by_case(cli):
    overhead, advice = (s for s in sweep(cli.folder) if {"overhead", "advice"} & set(s.data))
    assert len(overhead.findings) == len(advice.findings) == 1
    assert (
        "for mpi at n=128, to" in overhead.findings[0]
        and "for tau at n=16." in overhead.findings[0]
    )

    cli("export", "sweep", "-o", "costs.md")
    heading, _, *rows = re.findall(r"^\| (.*) \|$", (cli.folder / "costs.md").read_text(), re.M)
    assert heading == "profiler | n=16 | n=32 | n=64 | n=128"
    cells = {name: own for name, *own in (row.split(" | ") for row in rows)}
    assert list(cells) == ["mpi", "mpip", "tau"]
    for name, own in cells.items():
        figures = np.array([re.findall(r"[-+][\d.]+", cell) for cell in own], float)
        assert figures[:, 0] == pytest.approx(100 * COSTS[name] / np.array([1, 2, 4, 8]), abs=0.1)
        assert (figures[:, 1] <= figures[:, 0]).all() and (figures[:, 0] <= figures[:, 2]).all()


def test_a_sweep_is_drawn_against_its_size_with_one_colour_for_each_tool(tmp_path):
    figures = next(s for s in sweep(tmp_path, (16, 32, 64), (2, 4)) if "overhead" in s.data).figures
    assert [figure.caption.rpartition("against ")[2] for figure in figures] == [
        f"n, for {count} ranks." for count in (2, 4)
    ]
    from matplotlib.figure import Figure

    colours = set()
    for figure in figures:
        figure.draw(axes := Figure().add_subplot())
        lines = {line.get_label(): line for line in axes.lines if line.get_label() in COSTS}
        assert list(lines["tau"].get_xdata()) == [16, 32, 64]
        assert lines["tau"].get_ydata() == pytest.approx([30, 15, 7.5], abs=0.1)
        colours |= {(name, line.get_color()) for name, line in lines.items()}
    assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours}) == 3


def test_users_text_stays_text_in_latex_and_markdown(tmp_path):
    table = Table(AWKWARD[1], [{"name": text, AWKWARD[2]: "-1.5% (-2 to +3)"} for text in AWKWARD])
    (tmp_path / "odd.tex").write_text(text := paper.latex(table, AWKWARD), "ascii")
    assert "passwd" not in compiled(tmp_path, "odd.tex")
    assert "$-$1.5" in text and "-{}-{}old" in text

    rows = [line for line in paper.markdown(table, []).splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {3}
    assert not re.search(r"(?<!\\)[<*_\[]", "".join(rows))


@pytest.mark.parametrize("study", ["profilers", "partitioning"])
def test_a_published_study_gives_a_table_that_fits_and_a_one_column_figure(cli, study):
    shutil.unpack_archive(ROOT / f"analysis/recorded/{study}.tar.xz", cli.folder / "out")
    cli("export", "out", "-o", "table.tex")
    cli("export", "out", "-o", "figure.svg", "--width", "8.5cm", "--font-size", 7)

    assert "Overfull" not in compiled(cli.folder, "table.tex")
    table = (cli.folder / "table.tex").read_text()
    assert " to " in table and r"with 95\% intervals.}" in table
    figure = ElementTree.parse(cli.folder / "figure.svg").getroot()
    assert float(figure.get("width").removesuffix("pt")) == pytest.approx(72 * 8.5 / 2.54)
    sizes = re.findall(r"font(?:-size)?: ([\d.]+)px", (cli.folder / "figure.svg").read_text())
    assert set(sizes) == {"7"}


def test_the_widest_labels_leave_a_narrow_figure_its_width(tmp_path):
    from mpiperf.report.figures import FigureSize

    for figure in (figure for section in sweep(tmp_path) for figure in section.figures):
        svg = ElementTree.fromstring(render(figure, "svg", FigureSize(3, 8)))
        assert svg.get("width") == "216pt"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-o", "t.xlsx"], "does not say what to write"),
        (["-o", "t.json"], "extrap, hatchet, perfetto or speedscope"),
        (["-o", "t.csv", "--format", "latex"], "give it .tex"),
        (["-o", "t.tex", "--figure", "overhead"], "is for pdf, svg or png"),
        (["-o", "t.pdf", "--width", "3"], "with its unit"),
        (["-o", "t.pdf", "--figure", "overhed"], "overhead"),
        (["-o", "t.tex", "--table", "nothing"], "Profiler overhead"),
    ],
)
def test_what_cannot_be_written_is_refused_and_leaves_no_file(cli, words, said):
    assert said in cli("export", DATA / "study", *words, status=2).stderr
    assert list(cli.folder.iterdir()) == []


@pytest.mark.parametrize("option", ["--width=3in", "--font-size=0"])
@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("export -o t.tex", "-o FILE.pdf"),
        ("report -o t.html", "--figures DIR"),
        ("predict -n 4", "--figure FILE"),
    ],
)
def test_a_size_is_refused_if_no_figure_is_saved(cli, command, remedy, option):
    said = cli(*command.split(), DATA / "study", option, status=2).stderr

    assert f"are for a figure: give {remedy}." in " ".join(said.split())
    assert list(cli.folder.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.TEX", b"% Made"), ("a.md", b"The time"), ("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")],
)
def test_the_extension_chooses_the_format_and_force_knows_its_own(cli, name, start):
    cli("export", DATA / "study", "-o", name)
    cli("export", DATA / "study", "-o", name, "--force")
    assert (cli.folder / name).read_bytes().startswith(start)


@pytest.mark.parametrize("header", ["ranks", "nodes"])
def test_a_prediction_is_drawn_with_its_band(cli, header):
    rows = [f"{p},{size},{size * (0.01 + 1 / p)}" for p in (1, 2, 4, 8) for size in (50, 100, 400)]
    cli.write("times.csv", "\n".join([f"{header},size,time", *rows]))
    asked = ("predict", "times.csv", "--set", f"{header}=32", "--set", "size=100")
    said = cli(*asked, "--figure", "curve.svg", "--width=column").stdout
    assert said.endswith(f"mpiperf {' '.join(map(str, asked))} --full\n")

    texts = set(ElementTree.parse(cli.folder / "curve.svg").getroot().itertext())
    assert {header, "95% band", "measured", "32"} <= texts
    assert "end its name" in cli(*asked, "--figure", "curve.tex", status=2).stderr


def test_the_curve_follows_a_planted_law():
    from planted import plain_case

    from mpiperf.analysis.prediction import curve, model, question

    cases = [plain_case(0.1 + 8 / ranks, ranks, runs=3, noise=0.002) for ranks in (1, 2, 4, 8)]
    found = model.predict(question.pose(cases, {}, 32))
    drawn = curve.curve_through(found, lambda changed: question.pose(cases, {}, changed["ranks"]))

    assert drawn.axis == "ranks" and len(drawn.measured) == 12 and len(drawn.bands) > 8
    assert drawn.bands[32] == found.band
    assert all(
        band.low <= 0.1 + 8 / ranks <= band.high for ranks, band in drawn.bands.items() if ranks > 1
    )


def test_a_table_of_layouts_says_which_nodes_were_emulated(cli):
    for case, layout in enumerate(({}, {"ranks_per_node": 1, "emulated_nodes": 2})):
        for block in range(3):
            times, file = np.full((2, 9, 1), 0.01 + 1e-4 * block), f"out/{case}-{block}.h5"
            forge(cli.folder / file, times, ["k"], study="s", case=case, block=block, **layout)
    cli("export", "out", "-o", "table.tex")

    assert "2 emulated nodes" in (cli.folder / "table.tex").read_text()


def test_many_profilers_of_one_case_are_one_sentence_and_a_table(cli):
    shutil.unpack_archive(ROOT / "analysis/recorded/profilers.tar.xz", cli.folder / "out")
    said = cli("show", "out").stdout

    assert re.search(r"add to each step from \+0.49% .* for timers, to \+8.71% .* for tau", said)
    assert " costs +" not in said and re.search(r"scorep +\+2.37%", said)
