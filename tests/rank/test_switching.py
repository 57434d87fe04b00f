"""What the clock offers to a preloaded library."""

from compilers import build_c

LISTENER = r"""
    #include <stdio.h>
    void mpiperf_on_region(int id, const char *name, int entering)
    {
        (void)id;
        dprintf(1, "%c%s ", entering ? '+' : '-', name);
    }
    void mpiperf_before_step(void) { dprintf(1, "before "); }
    void mpiperf_after_steps(void) { dprintf(1, "after "); }
"""

SCRIPT = """
    import os
    from mpiperf import region, steps
    from mpiperf.native import _marks

    _marks.listeners.append((lambda n: os.write(1, b"( "), lambda n: os.write(1, b") ")))
    for _ in steps(1):
        with region("a"):
            _marks.switch_regions(False)
            with region("b"), region("a"):
                _marks.switch_regions(True)
                with region("c"):
                    pass
    for _ in steps(1):
        pass
"""


def test_a_region_that_is_open_at_a_switch_stays_balanced_and_untimed(cli):
    library = build_c(cli, cli.write("listener.c", LISTENER), "-shared", "-fPIC", name="l.so")
    done = cli("run", "-n", 1, cli.write("marked.py", SCRIPT), LD_PRELOAD=str(library))

    assert done.stdout.startswith("before +a ( +c ( ) -c ) -a after ")
    assert "before" not in done.stdout[1:]
    assert list(cli.show("run.h5")["kernels"]) == ["c"]
