"""Kill and signal studies at random, resume them, and check that nothing is lost, doubled or left.

    python benchmarks/drill.py [--kills 1000] [--jobs 1] [--seed 0] [--patience 60]

Each trial is a study by one of the methods that a study file accepts. It is hit in its driver, a
launcher, a supervisor, a rank or all at once, at a random moment of a random phase, and resumed,
again and again until it ends. A trial that fails keeps its folder. One in which no process starts
or ends for `patience` seconds is stuck. A job needs about one core. A signal ends the drill early.
"""

import argparse
import faulthandler
import gc
import hashlib
import multiprocessing
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import tomllib
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from contextlib import suppress
from importlib import import_module
from itertools import count
from pathlib import Path

import mpiperf
from mpiperf import analysis, cli
from mpiperf.report import topics
from mpiperf.study.execute.calibrate import build_libraries
from mpiperf.study.plan.planner import plan
from mpiperf.study.plan.spec import Spec, check_spec
from mpiperf.system import processes

METHODS = Spec.model_json_schema()["properties"]["method"]["enum"]
SIGNALS = ("SIGKILL", "SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGUSR2", "SIGSTOP")
TARGETS = ("driver", "launcher", "supervisor", "rank", "everything")
# The mean time in a phase before the hit. Some blocks outlast it, and so the study gets on.
LAUNCHED = {"pilot": 0.8, "launch": 0.5, "steps": 0.3, "shutdown": 0.1}
PHASES = LAUNCHED | {"saving": 0.03, "planning": 0.8}
BLOCKS, STEPS, KILLS_A_TRIAL, LOOK_S = 2, 200, 25, 0.01
FRESH = 0.1  # of drivers start a new Python; the rest are forks, spared a second of imports
PRELOADED = ("cli.commands", "cli.progress", "report.terminal", "study.execute.driver")
# Open MPI would spend seconds of each launch looking for networks and GPUs.
ONE_HOST = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HWLOC_PLUGINS_PATH": os.devnull,
}

STUDY = f"""
command = ["program.py"]
ranks = 2
oversubscribe = true
profilers = ["timers"]
blocks = {BLOCKS}
method = "{{}}"
"""
PROGRAM = f"""
import pathlib, subprocess, time
from mpi4py import MPI
import mpiperf

helper = subprocess.Popen(["sleep", "999"], start_new_session=True)
for step in mpiperf.steps({STEPS}):
    if step == 1:
        pathlib.Path("/proc/self/comm").write_text("steps")
    with mpiperf.region("wait"):
        time.sleep(0.001)
        MPI.COMM_WORLD.Barrier()
pathlib.Path("/proc/self/comm").write_text("shutdown")
helper.kill()
"""

FORKS = multiprocessing.get_context("fork")
unspent = FORKS.Value("i")  # the hits that no trial has taken on
stopping = FORKS.RawValue("b")


class Failed(Exception):
    pass


class Stopped(Exception):
    pass


def about(pid, file):
    with suppress(OSError):
        return Path(f"/proc/{pid}/{file}").read_text().strip()
    return ""


def role(pid):
    argv = processes.command(pid)
    if b"mpiperf.rank.supervisor" in argv:
        return "supervisor" if argv[0] == os.fsencode(sys.executable) else "launcher"
    return "rank" if any(word.endswith(b"program.py") for word in argv) else ""


class Trial:
    def __init__(self, number, seed, patience_s):
        self.rng, self.method = random.Random(f"{seed} {number}"), METHODS[number % len(METHODS)]
        self.patience_s, self.hits, self.kept = patience_s, [], {}
        self.folder = Path(tempfile.mkdtemp(prefix=f"drill-{number}-"))
        self.case, self.log = self.folder / "out/case-000", self.folder / "driver.log"
        for name in ("home", "tmp"):
            (self.folder / name).mkdir()
        (self.folder / "home/study.toml").write_text(STUDY.format(self.method))
        (self.folder / "home/program.py").write_text(PROGRAM)
        self.resume()

    def note(self, text):
        with self.log.open("a") as log:
            print(f"drill: {text}", file=log)

    def resume(self):
        self.note("start")
        self.driver = FORKS.Process(target=self.be_driver, args=(self.rng.random() < FRESH,))
        self.driver.start()
        self.is_hit = False

    def be_driver(self, is_fresh):
        for number in processes.ENDINGS:
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        processes.end_with_launcher()
        os.setsid()
        os.chdir(self.folder / "home")
        for name in ("TMPDIR", "OMPI_MCA_btl_vader_backing_directory", "MPIPERF_DRILL"):
            os.environ[name] = str(self.folder / "tmp")
        os.environ["PYTHONFAULTHANDLER"], tempfile.tempdir = "1", None
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor in (1, 2):
            os.dup2(os.open(self.log, os.O_WRONLY | os.O_APPEND), descriptor)
        sys.argv = ["mpiperf", "study", "study.toml", "-o", "../out", "--retry"]
        if is_fresh:
            os.execv(sys.executable, [sys.executable, "-m", *sys.argv])
        faulthandler.enable()
        cli.main()

    def alive(self):
        """This trial's driver and what its drivers started, and no others."""
        mark = os.fsencode(f"MPIPERF_DRILL={self.folder / 'tmp'}")
        marked = [pid for pid in processes.of_this_user() if mark in processes.environment(pid)]
        return list(dict.fromkeys([self.driver.pid] * self.driver.is_alive() + marked))

    def watch(self):
        """Yields the driver and its descendants, until it exits. Every wait for it is this one."""
        began = changed = time.monotonic()
        family = []
        while self.driver.is_alive():
            if stopping.value:
                raise Stopped
            before, family, now = family, processes.tree(self.driver.pid), time.monotonic()
            changed = changed if family == before else now
            if now - changed > self.patience_s or now - began > 10 * self.patience_s:
                raise Failed(f"stuck after {now - began:.0f} s:\n{self.post_mortem()}")
            yield family
            time.sleep(LOOK_S)
        self.note(f"exit status {self.driver.exitcode}")
        if not self.kept.items() <= (now := self.finished()).items():
            raise Failed("a finished run was lost or changed")
        self.kept = now
        if self.driver.exitcode == 2 or (self.driver.exitcode and not self.is_hit):
            raise Failed(f"it did not resume: {self.log.read_text().splitlines()[-2]}")

    def finished(self):
        files = self.case.glob("block-*/*.h5")
        return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}

    def post_mortem(self):
        """What each process waits in. At SIGABRT, the Python ones write their stacks in a log."""
        lines, left = [], self.alive()
        for pid in left:
            state = " ".join(about(pid, "stat").rpartition(")")[2].split()[:2])
            name = role(pid) or ("driver" if pid == self.driver.pid else "")
            lines.append(f"{pid} {about(pid, 'comm')} ({name}), {state}, in {about(pid, 'wchan')}")
        logs = {log: log.stat().st_size for log in self.folder.rglob("*.log")}
        for pid in reversed(left):
            processes.kill([pid] * (role(pid) != "launcher"), signal.SIGABRT)
            time.sleep(0.1)
        for log, size in logs.items():
            with suppress(FileNotFoundError):
                lines += log.read_bytes()[size:].decode(errors="replace").splitlines()[:24]
        return "\n".join(f"    {line}" for line in lines)

    def phase(self, family):
        if not any(map(role, family[1:])):
            with suppress(FileNotFoundError):  # the folder is renamed when the block is whole
                if not any(self.case.glob(".unfinished-*/*.h5*")):
                    return "planning"
            return "saving"
        if not (self.case / "pilot.json").exists():
            return "pilot"
        names = {about(pid, "comm") for pid in family}
        return next((name for name in ("steps", "shutdown") if name in names), "launch")

    def hit(self):
        """False if the study came to its end first."""
        target, name = self.rng.choice(TARGETS), self.rng.choice(SIGNALS)
        aims = [*PHASES] if target in ("driver", "everything") else [*LAUNCHED]
        aims.remove("pilot")
        aim, early = self.rng.choice(aims), self.rng.random() < 0.7
        while True:
            looked = time.monotonic()
            for family in self.watch():
                phase, now = self.phase(family), time.monotonic()
                passed_s, looked = now - looked, now
                is_due = phase == aim or (phase == "pilot" and early)
                if is_due and self.rng.expovariate(1 / PHASES[phase]) < passed_s:
                    fitting = [pid for pid in family if role(pid) == target]
                    victims = {"driver": family[:1], "everything": family}.get(target)
                    if victims := victims or self.rng.sample(fitting, min(1, len(fitting))):
                        self.strike(victims, target, name, phase)
                        return True
            if not self.driver.exitcode:
                return False
            self.resume()

    def strike(self, victims, target, name, phase):
        self.note(f"{name} to {target} {victims} in {phase}")
        processes.kill(victims, signal.Signals[name])
        self.hits.append((self.method, phase, target, name))
        self.is_hit = True
        # Now and then the next hit comes while this one is still being dealt with.
        processes.wait_for(victims, self.rng.uniform(0, 1 if name == "SIGSTOP" else 3))
        processes.kill(victims * (name == "SIGSTOP"), signal.SIGCONT)

    def run(self, most):
        has_ended = False
        while not has_ended and len(self.hits) < most and spend(1):
            before = len(self.hits)
            try:
                has_ended = not self.hit()
            finally:
                spend(len(self.hits) - before - 1)
        list(self.watch())
        if self.is_hit:
            self.resume()
            list(self.watch())
        self.check()

    def check(self):
        results = mpiperf.load(self.folder / "out")
        runs, valid = results.runs, results.valid
        cost = analysis.overhead(results).set_index("profiler").loc["timers"]
        left = processes.wait_for(self.alive(), 5)
        places = ("out/.*", "out/*/.*", "out/*/*/.*", "tmp/mpiperf*")
        litter = [path for place in places for path in self.folder.glob(place)]
        # A switched run stores its slots in place of its steps.
        whole = [
            "switch" in run.tables if run.method == "switch" else run.steps == STEPS
            for run in valid.itertuples()
        ]
        # Python itself meets a SIGINT that comes before or after the command line's own code.
        pattern = r"(?m)^Traceback.*\n(?: .*\n)*?.*cli/__init__.*in main\n(?: .*\n)*(.*)"
        crashes = set(re.findall(pattern, self.log.read_text())) - {"KeyboardInterrupt"}
        checks = {
            f"a file cannot be read: {results.skipped}": results.skipped,
            "a run is doubled": runs.duplicated(["block", "profiler"]).any(),
            "a sample lacks steps": not all(whole),
            f"the tool is {cost.status} on {cost.blocks} blocks: {cost.reason}": (
                cost.status != "ok" or cost.blocks < BLOCKS
            ),
            f"processes are left: {[processes.command(pid)[:4] for pid in left]}": left,
            f"files are left: {litter}": litter,
            f"a driver crashed: {crashes}": crashes,
        }
        if problems := [problem for problem, applies in checks.items() if applies]:
            raise Failed("; ".join(problems))


def spend(hits):
    with unspent.get_lock():
        if possible := unspent.value >= hits:
            unspent.value -= hits
    return possible


def conduct(number, most, seed, patience_s):
    """A trial's hits, and what came of them."""
    trial, outcome = Trial(number, seed, patience_s), "passed"
    try:
        trial.run(most)
    except Stopped:
        outcome = "stopped"
    except (Failed, mpiperf.InputError) as error:
        outcome = f"failed, in {trial.folder}, last hit {trial.hits[-1:]}: {error}"
    finally:
        while left := trial.alive():
            processes.kill(left)
            if processes.wait_for(left, 5):
                break
    if outcome in ("passed", "stopped"):
        shutil.rmtree(trial.folder)
    return f"trial {number} ({trial.method}), {len(trial.hits)} hits", trial.hits, outcome


def warm_up():
    """Import and compile once what every driver would."""
    os.environ.update(ONE_HOST | os.environ)
    for name in PRELOADED:
        import_module(f"mpiperf.{name}")
    import_module("scipy.special")
    topics.installed()
    with tempfile.TemporaryDirectory() as home:
        Path(home, "program.py").write_text(PROGRAM)
        build_libraries(plan(check_spec(tomllib.loads(STUDY.format("auto"))), Path(home)))
    gc.freeze()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("kills", 1000), ("jobs", 1), ("seed", 0), ("patience", 60)):
        parser.add_argument(f"--{name}", type=int, default=default)
    asked = parser.parse_args()
    unspent.value, most = asked.kills, min(KILLS_A_TRIAL, -(-asked.kills // len(METHODS)))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(stopping, "value", True))

    began, numbers, running, hits, outcomes = time.monotonic(), count(), set(), [], Counter()
    warm_up()
    with ProcessPoolExecutor(asked.jobs, FORKS, processes.end_with_launcher) as pool:
        while True:
            # A failure that comes before any hit would come again and again.
            wanted = 0 if stopping.value or outcomes["failed"] > len(hits) else asked.jobs
            running |= {
                pool.submit(conduct, next(numbers), most, asked.seed, asked.patience)
                for _ in range(min(wanted - len(running), unspent.value))
            }
            if not running:
                break
            ended, running = wait(running, return_when=FIRST_COMPLETED)
            for name, own, outcome in (future.result() for future in ended):
                hits += own
                outcomes[outcome.partition(",")[0]] += 1
                print(f"{time.monotonic() - began:4.0f} s: {name}: {outcome}", flush=True)

    for column in zip(*hits, strict=True):
        print(", ".join(f"{name} {n}" for name, n in Counter(column).most_common()))
    print(
        f"{len(hits)} kills and signals in {outcomes.total()} trials and "
        f"{time.monotonic() - began:.0f} s: "
        + ", ".join(f"{outcomes[name]} {name}" for name in ("passed", "failed", "stopped"))
    )
    return int(outcomes["passed"] < outcomes.total() or len(hits) < asked.kills)


if __name__ == "__main__":
    sys.exit(main())
