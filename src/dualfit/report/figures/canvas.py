"""Matplotlib in the page's style, without pyplot's global figures or the user's settings."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateLocator, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator, NullLocator

from dualfit.core.arrays import Floats
from dualfit.report.panels import Picture

INK, GREY, BLUE, ORANGE = "#1c2733", "#b4bdc7", "#2266b3", "#d9662b"
# Told apart under the common kinds of colour blindness.
PALETTE = (BLUE, ORANGE, "#12a07c", "#b85fa6", "#d9a514", "#5ab4e5")
SHADES = LinearSegmentedColormap.from_list("shades", ["#f4f8fc", "#86b4e0", "#174a85"])
# A label longer than this would squeeze the axes.
LONGEST_LABEL = 44

_MOST_POINTS = 4000
_WIDTH, _WIDE_WIDTH = 4.4, 9.4  # inches: text is legible on a phone and not huge on a desk
_STYLE = {
    "text.parse_math": False,  # A `$` in a column's name is a dollar.
    "svg.fonttype": "none",  # The browser sets the text, in any script.
    "svg.hashsalt": "dualfit",  # The same model gives the same bytes.
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf1",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "#556270",
    "ytick.labelcolor": "#556270",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handlelength": 1.2,
    "legend.columnspacing": 1.2,
}


def as_svg(picture: Picture, wide: bool) -> bytes:
    """To fit half of the page or a phone, or else the whole of a wide page."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((_WIDE_WIDTH if wide else _WIDTH, picture.height), layout="constrained")
        axes = figure.add_subplot()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(_Ticks())
        picture.draw(axes)
        _keep_to_the_calendar(axes)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _keep_to_the_calendar(axes: Axes) -> None:
    """Tables write 9999-12-31 for "never", and Matplotlib cannot label a margin beyond it."""
    ends = date2num(np.array(["0001-01-01", "9999-12-31"], "M8[D]"))
    for axis, set_limits in ((axes.xaxis, axes.set_xlim), (axes.yaxis, axes.set_ylim)):
        if isinstance(axis.get_major_locator(), DateLocator):
            axes.autoscale_view()
            set_limits(*np.clip(axis.get_view_interval(), *ends))


class _Ticks(Formatter):
    """250k for 250,000, and never an offset or a factor in the corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        size, suffix = 1.0, ""
        largest = max(map(abs, self.axis.get_view_interval())) if self.axis else abs(x)
        for unit, name in ((1e3, "k"), (1e6, "M"), (1e9, "G")):
            if max(unit, 1e4) <= largest < 1e12 and x:
                size, suffix = unit, name
        x = 0.0 if abs(x) < 1e-14 * largest else x
        return self.fix_minus(f"{x / size:.10g}{suffix}")


def logarithmic(axis: Axis) -> None:
    """Plain tick labels for a logarithmic axis, whose own are written as maths."""
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    axis.set_minor_locator(NullLocator())


def label_dates(axes: Axes, values: Any, vertical: bool = False) -> None:
    """Short labels for an axis, if the `values` along it are dates."""
    if values.dtype.kind == "M":
        axis = axes.yaxis if vertical else axes.xaxis
        locator = AutoDateLocator(minticks=3, maxticks=int(axes.figure.bbox.width / 70))
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))


def scatter(axes: Axes, x: Any, y: Floats, colour: str = BLUE, among: int = 0) -> Any:
    """An even sample of the points and the most extreme ones, as pixels if there are many.

    `among` is the number of points in the whole picture, if these are only some of them.
    """
    among = max(among, len(y))
    if among > _MOST_POINTS and len(y):
        spread = np.linspace(0, len(y) - 1, _MOST_POINTS * len(y) // among + 1).astype(int)
        kept = np.union1d(spread, [np.argmin(x), np.argmax(x), np.argmin(y), np.argmax(y)])
        x, y = x[kept], y[kept]
    size, opacity = (16, 0.7) if among <= 500 else (6, 0.35)
    return axes.scatter(x, y, size, colour, alpha=opacity, linewidths=0, rasterized=among > 500)


def legend(axes: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Above the axes, where it hides nothing."""
    inches = axes.figure.bbox.width / axes.figure.dpi
    columns = max(int(inches * 11 // (max(map(len, names)) + 5)), 1)
    axes.figure.legend(handles, names, loc="outside upper center", ncols=columns)


def bin_edges(values: Floats) -> Floats:
    """Edges for a histogram, also of values that are all the same."""
    low, high = float(values.min()), float(values.max())
    slack = 0.0 if high - low > 1e-9 * abs(high) else 0.5 * abs(high) or 0.5
    return np.linspace(low - slack, high + slack, int(np.clip(len(values) ** 0.5 * 1.5, 10, 50)))


def heat_map(
    axes: Axes, depth: Floats, columns: Sequence[str], rows: Sequence[str], texts: Any = None
) -> None:
    """Cells shaded by `depth`, from 0 to 1, with the first row on top."""
    edges = [np.arange(length + 1) - 0.5 for length in depth.shape[::-1]]
    axes.pcolormesh(
        *edges, depth, cmap=SHADES, vmin=0, vmax=1, edgecolors="white", rasterized=depth.size > 150
    )
    axes.invert_yaxis()
    size = 9.5 if max(depth.shape) <= 12 else 7
    slanted = len(columns) * (max(map(len, columns)) + 1) * size > 380
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(columns)), columns, fontsize=size, **(slant if slanted else {}))
    axes.set_yticks(range(len(rows)), rows, fontsize=size)
    axes.tick_params(length=0)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    if texts is not None:
        size = min(10, 370 / len(columns) / max(len(text) + 1 for row in texts for text in row))
        for (i, j), value in np.ndenumerate(depth):
            colour = "white" if value > 0.62 else INK
            axes.text(j, i, texts[i][j], ha="center", va="center", color=colour, fontsize=size)
