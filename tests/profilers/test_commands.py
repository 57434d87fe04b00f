"""How tools are found and started. Stand-ins serve for CrayPat and Scalasca here."""

import os
import shlex
import sys
from pathlib import Path

import pytest
from harness import ROOT

from mpiperf import Command, InputError, NoProfile, Unavailable
from mpiperf.launch import library
from mpiperf.profilers import toolset as toolsets
from mpiperf.profilers.locate import find_file
from mpiperf.profilers.tools import scan as starter
from mpiperf.study.plan.dry_run import describe
from mpiperf.study.plan.planner import plan
from mpiperf.study.plan.spec import check_spec, find_study_file, read_spec


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine on which no module is loaded. Any shared library serves as a tool's."""
    for name in [name for name in os.environ if name.endswith(("ROOT", "_DIR", "_HOME", "MPIP"))]:
        if name != "XDG_CACHE_HOME" and not name.startswith("OMPI"):
            monkeypatch.delenv(name)

    def install(name, text=""):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if text:
            file.write_text(text)
            file.chmod(0o755)
        else:
            file.symlink_to(Path(sys.modules["mpiperf.native._marks"].__file__))
        return file

    import mpiperf.native._marks  # noqa: F401

    return install


def line(folder, name, table, command=("probe.py",)):
    """The words of an arm's launch, as a dry run prints them."""
    (folder / "probe.py").touch()
    keys = {"command": list(command), "profilers": [name], "profiler": {name: table}}
    printed = "\n".join(describe(plan(check_spec(keys), folder), folder / "out"))
    assert f"# {name}\n" in printed, printed
    return shlex.split(printed.split(f"# {name}\n")[1].splitlines()[0])


def tool_output(words):
    """Beside the run's folder, so that it cannot clash with a file of the user's."""
    folder = Path(words[1])
    return folder.with_name(f".{folder.name}.profile")


def follows(words, *wanted):
    return any(tuple(words[at : at + len(wanted)]) == wanted for at in range(len(words)))


def value(words, name):
    return next(word.partition("=")[2] for word in words if word.startswith(f"{name}="))


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("EBROOTMPIP", ""),
        ("MPIP_ROOT", ""),
        ("TACC_MPIP_DIR", ""),
        ("MPIP_LIB", "lib"),
        ("LD_LIBRARY_PATH", "lib"),
        ("CMAKE_PREFIX_PATH", ""),
        ("PATH", "bin"),
    ],
)
def test_a_module_leads_to_its_tool(bare, tmp_path, monkeypatch, variable, folder):
    installed = bare("tool/lib/libonlyhere.so")
    with pytest.raises(Unavailable, match="load its module"):
        find_file([installed.name], "MPIP", "")
    monkeypatch.setenv(variable, f"/nowhere:{tmp_path / 'tool' / folder}")
    assert find_file([installed.name], "MPIP", "") == installed


def test_a_given_path_is_never_passed_over(bare, tmp_path, monkeypatch):
    monkeypatch.setenv("MPIP_ROOT", str(bare("module/lib/libmpiP.so").parent))
    with pytest.raises(Unavailable, match=r"holds no libmpiP\.so"):
        find_file(["libmpiP.so"], "MPIP", str(tmp_path))


@pytest.mark.parametrize("variant", [{"args": "-k0"}, {"args": ["-k0"]}, {"env": {"MPIP": "-k0"}}])
def test_a_variant_of_mpip_keeps_its_output_folder(bare, tmp_path, variant):
    installed = bare("tools/lib/libmpiP.so")
    words = line(tmp_path, "light", {"tool": "mpip", "path": "tools", **variant})
    assert str(installed) in value(words, "LD_PRELOAD").split(":")
    assert value(words, "MPIP") == f"-k0 -f {tool_output(words)}"


def test_craypat(bare, tmp_path, monkeypatch):
    pat_run = bare("perftools/bin/pat_run", "#!/bin/sh\n")
    monkeypatch.setenv("CRAYPAT_ROOT", str(tmp_path / "perftools"))
    words = line(tmp_path, "craypat", {"args": "-g mpi"})
    assert follows(words, str(pat_run), "-r", "-g", "mpi", sys.executable)
    assert words.index(str(pat_run)) > words.index("mpiperf.rank.supervisor")
    assert value(words, "PAT_RT_EXPDIR_NAME") == f"{tool_output(words)}/craypat"


@pytest.fixture
def scorep(bare):
    """A stand-in for scorep-config, which answers what it is asked."""
    events = bare("scorep/lib/libscorep_adapter_mpi_event.so")
    answers = f"*--preload-libs) echo {events};; *--cc) echo cc;; *-init) echo 'int started;';;"
    return bare("scorep/bin/scorep-config", f'#!/bin/sh\ncase "$*" in {answers} esac\n')


@pytest.mark.parametrize("instrumented", [True, False])
def test_scalasca(bare, scorep, tmp_path, monkeypatch, instrumented):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    scan = bare("scalasca/bin/scan", "#!/bin/sh\n")
    built = bare("solver", "\x7fELF SCOREP_InitMeasurement\0")
    table = {"path": "scalasca", "scorep_path": "scorep", "trace": True}
    table |= {"regions": False, "forward": False}
    words = line(tmp_path, "scalasca", table, ["./solver" if instrumented else "probe.py"])

    assert follows(words, str(scan), "-s", "-t", "-e", "scorep_experiment", "--")
    output, target = words[words.index(str(scan)) - 2 : words.index(str(scan))]
    assert output == str(tool_output(words)) and os.access(target, os.X_OK)
    assert (target == str(built)) == instrumented
    assert any(word.startswith(f"LD_PRELOAD={target}:") for word in words) != instrumented


def test_scan_measures_the_whole_line_and_analyses_under_the_launcher_alone(bare, cli):
    """The stand-in does as scan does: it gives both of its lines to a shell, unquoted."""
    scan = bare("scan", '#!/bin/sh\ntest -x "$3" && sh -c "$2 $3" && sh -c "$2 -n 2 scout trace"')
    launcher = bare("a launcher", '#!/bin/sh\nprintf "%s|" "${PWD##*/}" "$@"; echo')
    (output := cli.folder / "a b").mkdir()
    line = [launcher, "-n", "2", sys.executable, "it's $(x)", "--"]
    done = cli.run([sys.executable, "-m", starter.__name__, output, scan, scan, "-t", "--", *line])

    measured, analysed = done.stdout.splitlines()
    assert measured == f"{cli.folder.name}|-n|2|{sys.executable}|it's $(x)|--|"
    assert analysed == "a b|-n|2|scout|trace|"


@pytest.mark.parametrize(
    ("name", "table", "switchable"),
    [
        ("tau", {"args": "-T mpi,pthread"}, True),
        ("tau", {"args": "-T mpi -ebs"}, False),
        ("scorep", {}, True),
        ("scorep", {"python_calls": True}, False),
        ("eztrace", {"modules": ["posixio"]}, False),
        ("scalasca", {}, False),
    ],
)
def test_a_tool_that_leaves_something_on_is_not_switched(name, table, switchable):
    assert toolsets.find_tools(name, {name: table}).tools[0].switchable == switchable


def test_scorep_alone_is_not_taken_for_scalasca(tmp_path):
    recorded = Path(__file__).parent / "data" / "scorep_experiment"
    (tmp_path / recorded.name).symlink_to(recorded)
    with pytest.raises(NoProfile, match=r"scorep\.log"):
        toolsets.find_tools("scalasca", {}).tools[0].read(tmp_path)


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("mpip", {"path": 3}, "path = 3: give text"),
        ("mpip", {"forward": "no"}, "give true or false"),
        ("mpip", {"args": "-f 'a"}, "no closing quotation"),
        ("mpip", {"arg": "-k0"}, "Did you mean 'args'"),
        ("mpip", {"timers": "yes"}, "give true or false"),
        ("mpip+tau", {}, "its own arm"),
    ],
)
def test_bad_options(name, table, message):
    with pytest.raises(InputError, match=message):
        toolsets.find_tools(name, {"mpip": table})


def test_timers_join_a_tool_and_the_result_says_so(tmp_path):
    arm = toolsets.find_tools("cprofile", {"cprofile": {"timers": True}})
    command = arm.wrap(Command(("x.py",), ("python",)), library.of_python(), tmp_path)
    assert command.regions and command.hooks and "MPIPERF_TIMERS" in command.env
    assert "includes theirs" in command.notes[0]


def test_the_shipped_comparison_accounts_for_every_tool(bare, tmp_path):
    file = find_study_file(Path("jobs/profilers.toml"))
    spec = read_spec(file).model_copy(update={"oversubscribe": True})
    printed = "\n".join(describe(plan(spec, file.parent), tmp_path / "out"))
    assert {"craypat", "fpmpi", "mpip", "scalasca", "tau"} < set(spec.profilers)
    for name in spec.profilers:
        assert f"# {name}\ncd " in printed or f"# {name} is unavailable: " in printed
    assert "# timers\ncd " in printed and "# mpi\ncd " in printed


def test_the_documented_plug_in(cli, bare):
    page = (ROOT / "docs/extending/adding-a-profiler.md").read_text()
    cli.write("site/my_package.py", page.split("```python\n")[1].split("```")[0])
    cli.write("site/my_package-1.dist-info/METADATA", "Name: my-package\nVersion: 1\n")
    points = "[mpiperf.profilers]\ntally = my_package:Tally\n"
    cli.write("site/my_package-1.dist-info/entry_points.txt", points)
    tally = bare("bin/tally", '#!/bin/sh\necho "$LINE" > "$1"; shift; exec "$@"\n')
    env = {"PYTHONPATH": str(cli.folder / "site"), "PATH": f"{tally.parent}:{os.environ['PATH']}"}

    run = ("run", "-n", 1, "--profiler", "tally", "--force", "true")
    cli(*run, LINE="MPI_Bcast 7 0.5", **env)
    assert cli.show("run.h5")["mpi"]["MPI_Bcast"]["calls"] == 7
    assert "its reader raised ValueError" in cli(*run, status=1, LINE="garbled", **env).stderr
