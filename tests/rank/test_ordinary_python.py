"""Marks are right in ordinary Python, or say what they left out. A sleep is only a lower bound."""

import pytest

import mpiperf

HEAD = """
import asyncio, contextlib, multiprocessing, sys, time
from mpiperf import region, steps
"""


def run(cli, body, *words, **env):
    cli.write("script.py", HEAD + cli.write("body", body).read_text())
    done = cli("run", "--force", "--profiler", "timers", "script.py", *words, **env)
    results = mpiperf.load(cli.folder / "run.h5")
    return results.runs.iloc[0], results.kernels.set_index("kernel"), done.stdout


def test_a_decorator_times_the_work_of_generators_and_coroutines_and_not_their_consumers(cli):
    body = """
        @region("generator")
        def echo():
            try:
                time.sleep(0.025)
                heard = yield "first"
                yield heard
            except KeyError:
                time.sleep(0.025)
            return "last"

        @region("coroutine")
        async def fetch():
            await asyncio.sleep(0.05)
            return 7

        @region("async generator")
        async def stream():
            for item in range(2):
                await asyncio.sleep(0.025)
                yield item

        @region("manager")
        @contextlib.contextmanager
        def managed():
            yield
            time.sleep(0.05)

        class Solver:
            @region("static")
            @staticmethod
            def nap():
                time.sleep(0.05)
                yield

        def consume():
            with region("consumer"):
                time.sleep(0.01)

        async def main():
            assert await fetch() == 7
            async for _ in stream():
                consume()

        for _ in steps(2):
            talk = echo()
            assert (next(talk), consume(), talk.send(3)) == ("first", None, 3)
            try:
                talk.throw(KeyError())
            except StopIteration as stop:
                assert stop.value == "last"
            asyncio.run(main())
            with managed():
                consume()
            next(Solver().nap())
        assert asyncio.iscoroutinefunction(fetch)
    """
    _, kernels, _ = run(cli, body)

    lazy = kernels.drop("consumer")
    assert len(lazy) == 5 and set(lazy["calls"]) == {2}
    assert (lazy["total_s"] >= 0.1).all()
    assert (lazy["self_s"] == lazy["total_s"]).all()  # the consumer was inside none of them


def test_each_tasks_region_is_timed_and_a_note_says_that_they_overlap(cli):
    body = """
        async def task(name, naps):
            for nap in naps:
                with region(name):
                    await asyncio.sleep(nap)
        async def main():
            await asyncio.gather(task("read", [0.02, 0.06]), task("write", [0.04]))
        for _ in steps(1):
            asyncio.run(main())
    """
    row, kernels, _ = run(cli, body)

    assert kernels["calls"].to_dict() == {"read": 2, "write": 1}
    assert 0.08 <= kernels["total_s"]["read"] <= row["step_s"]
    assert 0.04 <= kernels["total_s"]["write"] <= row["step_s"]
    assert kernels["self_s"].sum() <= row["step_s"]
    assert "overlapped" in " ".join(row["notes"])


@pytest.mark.parametrize(
    "loop", ["held := steps(99)", pytest.param("steps(99)", marks=pytest.mark.thorough)]
)
def test_neither_a_step_that_break_cuts_nor_what_follows_is_in_any_step(cli, loop):
    body = f"""
        for step in ({loop}):
            if step == 4:
                break
            with region("solve"):
                time.sleep(0.02)
        with region("output"):
            time.sleep(0.3)
        for _ in steps(2):
            pass
    """
    row, kernels, _ = run(cli, body)

    assert row["steps"] == 4 and row["shutdown_s"] >= 0.3
    assert kernels["mean_step_s"]["solve"] >= 0.02
    assert kernels["mean_step_s"]["output"] == 0 and kernels["total_s"]["output"] >= 0.3
    notes = " ".join(row["notes"])
    assert "left in mid-step" in notes
    assert ("was not timed" in notes, row["loops"]) == ((True, 1) if "held" in loop else (False, 2))


@pytest.mark.thorough
def test_regions_that_recurse_through_each_other_have_their_own_time(cli):
    body = """
        own = {"a": 0, "b": 0}
        def nap(names):
            with region(names[0]):
                began = time.monotonic()
                time.sleep(0.01 if names[0] == "a" else 0.02)
                own[names[0]] += time.monotonic() - began
                if names[1:]:
                    nap(names[1:])
        nap("abab")
        print(own["a"], own["b"])
    """
    _, kernels, printed = run(cli, body)

    assert (kernels["self_s"][["a", "b"]] >= [float(word) for word in printed.split()[:2]]).all()
    assert kernels["self_s"].sum() == pytest.approx(kernels["total_s"]["a"])


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["fork", "spawn"])
def test_a_note_says_that_workers_regions_are_not_timed(cli, how):
    body = """
        def work(_):
            for _ in steps(50):
                with region("in worker"):
                    pass
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                for _ in steps(3):
                    with region("map"):
                        pool.map(work, [1])
    """
    row, kernels, _ = run(cli, body, how)

    assert (row["steps"], list(kernels.index)) == (3, ["map"])
    assert "worker processes were not timed" in " ".join(row["notes"])


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("asking", "level"),
    [
        ("mpi4py.rc.thread_level = 'multiple'", "MULTIPLE"),
        ("os.environ['MPI4PY_RC_THREAD_LEVEL'] = 'serialized'", "SERIALIZED"),
        ("pass", "MULTIPLE"),
    ],
)
def test_a_script_gets_the_thread_level_that_it_asks_for(cli, asking, level):
    body = f"""
        import os, mpi4py
        {asking}
        from mpi4py import MPI
        print(MPI.Query_thread() == MPI.THREAD_{level})
    """
    assert run(cli, body)[2].startswith("True")


@pytest.mark.thorough
def test_steps_past_the_limit_are_counted_and_summed(cli):
    row, _, _ = run(cli, "for step in steps(3_000_000): step < 2_999_999 or time.sleep(1)")

    assert row["steps"] == 3_000_000 and row["loop_s"] >= 1
    assert "The last 2,000,000 steps" in " ".join(row["notes"])


@pytest.mark.thorough
def test_storage_and_memory_follow_the_samples_taken(cli):
    body = """
        for step in steps(100_000):
            with region("always"), region(f"r{step % 9_999}"):
                pass
    """
    cli.write("script.py", HEAD + cli.write("body", body).read_text())
    limited = ("prlimit", "--data=500000000")  # the array would be 16 GB
    cli("run", "--profiler", "timers", "script.py", before=limited, OPENBLAS_NUM_THREADS="1")

    assert (cli.folder / "run.h5").stat().st_size < 20e6
    results = mpiperf.load(cli.folder / "run.h5")
    (samples,) = results.samples(results.runs["run"][0])
    assert samples.query("kernel == 'r7'")["step"].tolist() == list(range(7, 100_000, 9_999))
    assert len(samples) == 300_000 and len(results.kernels) == 10_000


def test_a_python_built_for_an_old_c_library_runs_as_condas_is(cli):
    cli.write("sitecustomize.py", "import os\ndel os.memfd_create\n")
    body = """
        import os
        assert not hasattr(os, "memfd_create")
        with region("work"):
            pass
    """
    _, kernels, _ = run(cli, body, PYTHONPATH=str(cli.folder))

    assert kernels.loc["work", "calls"] == 1
