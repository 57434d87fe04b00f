"""Draw a figure in the report's style."""

import io
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure as Canvas

from .document import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart. Draw with "C0" to "C7".
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442", "#666666")
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "image.cmap": "cividis",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "text.parse_math": False,  # a $ in a kernel's name is text
}


def render(figure: Figure, kind: str) -> bytes:
    """The figure as an "svg" or "pdf" file."""
    with matplotlib.rc_context(_STYLE):
        canvas = Canvas(figsize=(7.0, figure.height_in), layout="constrained")
        figure.draw(canvas.add_subplot())
        buffer = io.BytesIO()
        canvas.savefig(buffer, format=kind)
    return buffer.getvalue()
