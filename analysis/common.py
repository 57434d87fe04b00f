"""What the scripts here share. Each draws a recorded study, or the folder given as its argument."""

import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

import mpiperf

HERE = Path(__file__).parent
IS_RECORDED = not sys.argv[1:]
_UNPACKED = tempfile.TemporaryDirectory()

plt.style.use("tableau-colorblind10")
plt.rcParams.update(
    {
        "axes.spines.right": False,
        "axes.spines.top": False,
        "figure.constrained_layout.use": True,
        "figure.figsize": (7, 3.4),
        "font.size": 9,
        "hatch.linewidth": 0.5,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "mpiperf",
    }
)


def load(name):
    if not IS_RECORDED:
        return mpiperf.load(sys.argv[1])
    folder = Path(_UNPACKED.name, name)
    shutil.unpack_archive(HERE / "recorded" / f"{name}.tar.xz", folder)
    return mpiperf.load(folder)


def save(name):
    """Write NAME.svg into the current folder."""
    plt.savefig(f"{name}.svg", metadata={"Date": None})
    print(f"Wrote {name}.svg")
