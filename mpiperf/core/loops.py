"""Which of a program's marked loops gives its step time."""

import numpy as np

# With less of the time of all the loops, one loop's step does not stand for the program.
LEAST_LOOP_SHARE = 0.8
_TIE = 0.9  # of equal loops, noise must not choose another one in each run


def main_loop(loop: np.ndarray, time_s: np.ndarray, unstored_s: float = 0.0) -> tuple[int, float]:
    """The number of the loop that takes the most time, and its share of all the loops' time.

    loop, time_s: of each stored step. unstored_s: that of the last loop's further steps.
    """
    if not len(loop):
        return 0, 1.0
    totals_s = np.bincount(loop, time_s)
    totals_s[-1] += unstored_s
    if not totals_s.sum():
        return int(loop[0]), 1.0
    number = int(np.argmax(totals_s >= _TIE * totals_s.max()))
    return number, float(totals_s[number] / totals_s.sum())
