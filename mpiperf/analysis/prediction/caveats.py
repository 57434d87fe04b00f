"""What a reader should know before trusting a prediction. The report puts each into words."""

from enum import Enum, auto
from typing import NamedTuple


class Concern(Enum):
    """The comment after each lists its caveat's details."""

    FOLLOWS_THE_REST = auto()  # a parameter
    NEVER_VARIED = auto()  # a parameter
    STEPS_GROW = auto()  # the change over a run, as a share of the mean step
    STEPS_SHRINK = auto()  # the same
    MORE_STEPS = auto()  # the parameter, its value, and that over the largest measured
    ABOVE_TRAINING = auto()  # the axis, its value, and the factor
    BELOW_TRAINING = auto()  # the same
    ONE_NODE = auto()  # the most ranks on it
    OUTGROWS_CACHE = auto()  # a node's MB, the cache's level, and its MB
    OVERFLOWED = auto()
    FEW_CASES = auto()  # their count
    RAN_ONCE = auto()
    HELD_OUT_MISSED = auto()  # how many, and of how many
    TOO_WIDE = auto()  # the band's factor
    OTHER_MACHINE = auto()  # the time's factor, and those of the band's two ends
    OTHER_MACHINE_UNTESTED = auto()  # the same


class Caveat(NamedTuple):
    concern: Concern
    details: tuple[int | float | str, ...] = ()
