"""Draw a figure in the report's style: it prints in grey, and has room for any label."""

import io
import textwrap
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure as Canvas
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

from ..system.text import printable
from .document import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart, but for a yellow that would
# vanish in grey. Draw with "C0" to "C7".
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#999933", "#666666")
_HATCHES = ("", "///", "\\\\\\", "xxx", "|||", "---", "+++", "...")
_MARKERS = "os^Dv<>p"
_MOST_MARKERS = 12  # on one line
_LABEL_LETTERS, _LABEL_LINES = 52, 3
_WIDTH_IN, _LEAST_PLOT_IN, _MARGINS_IN = 7.0, 3.2, 0.7
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "hatch.linewidth": 0.6,
    "image.cmap": "Blues",  # it only darkens, so grey keeps its order
    "legend.frameon": False,
    "legend.handleheight": 1.2,  # high enough to show a hatch
    "legend.handlelength": 2.8,  # long enough to show dashes beside a marker
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "text.parse_math": False,  # a $ in a kernel's name is text
}


def render(figure: Figure, kind: str) -> bytes:
    """The figure as an "svg" or "pdf" file."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw an SVG
        canvas = Canvas(figsize=(_WIDTH_IN, figure.height_in), layout="constrained")
        figure.draw(canvas.add_subplot())
        for axis in (axis for axes in canvas.axes for axis in (axes.xaxis, axes.yaxis)):
            _plain_log_ticks(axis)
            _readable_ticks(axis)
        for text in canvas.findobj(Text):
            text.set_text("\n".join(map(printable, text.get_text().split("\n"))))
        for legend in canvas.findobj(Legend):
            for text in legend.texts:
                text.set_text(_wrapped(text.get_text()))
            _hatch_areas(canvas, legend)
            _mark_lines(canvas, legend)
        _make_room(canvas)
        buffer = io.BytesIO()
        canvas.savefig(buffer, format=kind, metadata={"Creator": "mpiperf"})
    return buffer.getvalue()


def _hatch_areas(canvas: Canvas, legend: Legend) -> None:
    """Areas that a legend tells apart by colour get a hatch for each colour."""
    keys = [key for key in legend.legend_handles if isinstance(key, Patch)]
    used = [to_hex(key.get_facecolor()) for key in keys]
    colours = dict.fromkeys([*(c for c in map(to_hex, _COLOURS) if c in used), *used])
    hatches = dict(zip(colours, _HATCHES, strict=False))
    for area in [*keys, *(area for axes in canvas.axes for area in axes.patches)]:
        if len(hatches) > 1 and (colour := to_hex(area.get_facecolor())) in hatches:
            area.set(hatch=hatches[colour], edgecolor="white", linewidth=0.4)


def _mark_lines(canvas: Canvas, legend: Legend) -> None:
    """Lines that a legend tells apart by colour alone get a marker for each colour."""
    keys = [key for key in legend.legend_handles if isinstance(key, Line2D)]
    looks = {to_hex(key.get_color()): (key.get_linestyle(), key.get_marker()) for key in keys}
    looks.pop("#000000", None)  # a black key stands for the dashes of every colour
    if len(set(looks.values())) == len(looks):
        return
    markers = dict(zip(looks, _MARKERS, strict=False))
    for line in [*keys, *(line for axes in canvas.axes for line in axes.lines)]:
        if (colour := to_hex(line.get_color())) in markers:
            line.set(marker=markers[colour], markersize=4)
            if line not in keys:
                line.set_markevery(1 + len(line.get_xydata()) // _MOST_MARKERS)  # type: ignore[arg-type]


def _make_room(canvas: Canvas) -> None:
    """Labels are users' text. Long ones enlarge the figure, which they would else crowd out."""
    renderer = FigureCanvasAgg(canvas).get_renderer()

    def size_in(artists: Iterable[Artist]) -> tuple[float, float]:
        boxes = [artist.get_window_extent(renderer) for artist in artists]
        widths, heights = [box.width for box in boxes], [box.height for box in boxes]
        return max(widths, default=0) / canvas.dpi, max(heights, default=0) / canvas.dpi

    def names(axis: Axis) -> list[Text]:
        return axis.get_ticklabels() if _has_names(axis) else []

    rows, columns = names(canvas.axes[0].yaxis), names(canvas.axes[0].xaxis)
    sides_in = sum(size_in(names(axes.yaxis))[0] for axes in canvas.axes)
    (slant_in, under_in), row_in = size_in(columns), 1.25 * size_in(rows)[1]
    width_in = max(sides_in, slant_in) + _LEAST_PLOT_IN + _MARGINS_IN
    height_in = max(canvas.get_figheight() - _MARGINS_IN, len(rows) * row_in)
    for legend in canvas.legends:
        legend_in, tall_in = size_in([legend])
        if legend.get_window_extent(renderer).x1 > 0.97 * canvas.bbox.x1 and legend_in < _WIDTH_IN:
            width_in, height_in = width_in + legend_in, max(height_in, tall_in - _MARGINS_IN / 2)
        else:
            width_in, height_in = max(width_in, legend_in + 0.2), height_in + tall_in
    canvas.set_size_inches(max(_WIDTH_IN, width_in), height_in + under_in + _MARGINS_IN)


def _has_names(axis: Axis) -> bool:
    return not isinstance(axis.get_major_locator(), ticker.MaxNLocator | ticker.LogLocator)


def _wrapped(label: str) -> str:
    if len(label := printable(label)) <= _LABEL_LETTERS:
        return label
    lines = textwrap.wrap(label, _LABEL_LETTERS, break_on_hyphens=False)
    if len(lines) > _LABEL_LINES:  # names often differ only at one end
        lines[_LABEL_LINES - 1 :] = [f"…{label[-_LABEL_LETTERS:]}"]
    return "\n".join(lines)


def _readable_ticks(axis: Axis) -> None:
    """A tick's text is made again as it is drawn, so its formatter must change."""
    places = list(axis.get_majorticklocs())
    labels = axis.get_major_formatter().format_ticks(places)
    if (shown := list(map(_wrapped, labels))) != labels:
        axis.set_ticks(places, shown)


def _plain_log_ticks(axis: Axis) -> None:
    """A log axis labels itself in mathtext, which is off."""
    if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
        low, high = sorted(axis.get_view_interval())
        if high < 300 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    if isinstance(axis.get_minor_formatter(), ticker.LogFormatter):
        axis.set_minor_formatter(ticker.NullFormatter())
