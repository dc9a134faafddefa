"""Laying out a figure's panels, legend and colour scale, and writing it in each format.

Every panel gets a tile of one size, with margins from the measured text. That is several times faster than
matplotlib's layout engines, and leaves each panel whole, with its own labels, when a page rearranges them.
"""

from __future__ import annotations

import io
import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import NullLocator
from matplotlib.transforms import Affine2D
from PIL import Image

from studyrunner.report.drawing import lettering, panels, ticks
from studyrunner.report.drawing.colours import Scale, Styles
from studyrunner.report.drawing.lettering import LARGE, NORMAL, wrapped
from studyrunner.report.drawing.svg import PageRenderer
from studyrunner.report.drawing.tiles import Drawing, Job, Tile
from studyrunner.results.figures import Panel
from studyrunner.results.runs import grouped

TILE = 320  # pixels across: it fits a phone, and three fit a desktop's column
PLOT_HEIGHT = 170
SWATCH = 30  # the width of a legend's sample of a line, with its gap
MAX_KEYS = 24
PNG_SCALE = 1.5
_STYLE: Any = {
    "font.size": NORMAL,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "svg.hashsalt": "studyrunner",
    "pdf.fonttype": 42,
}
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def draw(job: Job) -> dict[str, bytes]:
    """The figure's file in each of the job's formats, and under `tiles` its Drawing as JSON."""
    with matplotlib.rc_context(), warnings.catch_warnings(action="ignore"):
        matplotlib.rcdefaults()  # whatever the user's matplotlibrc says
        matplotlib.rcParams.update(_STYLE)
        sheet = _lay_out(job)
        files = {"tiles": sheet.drawing().model_dump_json().encode()}
        return files | {kind: _save(sheet.canvas, kind) for kind in job.formats}


def _save(canvas: Canvas, kind: str) -> bytes:
    out = io.BytesIO()
    if kind == "png":
        canvas.savefig(out, format="rgba", dpi=72 * PNG_SCALE)
        width = int(canvas.get_figwidth() * 72 * PNG_SCALE)
        image = Image.fromarray(np.frombuffer(out.getvalue(), np.uint8).reshape(-1, width, 4)[..., :3])
        out = io.BytesIO()
        # With a palette of 256 colours, a plot looks the same at a third of the size.
        image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(out, "png")
    else:
        canvas.savefig(out, format=kind, metadata=_UNDATED[kind])
    return out.getvalue()


@dataclass
class _Part:
    """What one tile holds. Its box is in pixels from the figure's top left, as on a page."""

    x: float
    y: float
    width: float
    height: float
    artists: list[Any] = field(default_factory=list)


class _Sheet:
    """A canvas on which things are placed in pixels from the top left."""

    def __init__(self) -> None:
        self.canvas = Canvas(dpi=72)
        self.to_inches = Affine2D()  # set once the height is known
        self.pixels = self.to_inches + self.canvas.dpi_scale_trans
        self.boxes: dict[Any, tuple[float, float, float, float]] = {}
        self.panels: list[_Part] = []
        self.keys: list[_Part] = []
        self.width = self.height = 0

    def axes(self) -> Any:
        axes = self.canvas.add_axes((0, 0, 1, 1), frameon=True, facecolor="none")
        axes.set_title("", y=1)  # a fixed height spares matplotlib from measuring every tick to place it
        return axes

    def write(self, part: _Part, x: float, y: float, words: str, **style: Any) -> None:
        if words:
            style = {"ha": "center", "va": "top", "multialignment": "center"} | style
            text = Text(part.x + x, part.y + y, words, transform=self.pixels, **style)
            part.artists.append(self.canvas.add_artist(text))

    def key(self, part: _Part, x: float, y: float, label: str, style: dict[str, Any]) -> None:
        """A legend's entry: a sample of the line, and its label."""
        along, level = part.x + x + np.array([2, 13, 24]), np.full(3, part.y + y + 10)
        if style.get("linestyle") == "":
            style = style | {"markersize": 7, "alpha": 1}
        part.artists.append(
            self.canvas.add_artist(Line2D(along, level, markevery=[1], transform=self.pixels, **style))
        )
        for index, line in enumerate(label.splitlines()):
            self.write(part, x + SWATCH, y + 4 + index * NORMAL * lettering.LEADING, line, ha="left")

    def settle(self, width: float) -> None:
        """Give the canvas its size, and each pair of axes its place."""
        bottom = max(part.y + part.height for part in (*self.panels, *self.keys))
        self.width, self.height = int(width), 2 * math.ceil(bottom / 2) + 2
        self.canvas.set_size_inches((self.width + 1e-6) / 72, (self.height + 1e-6) / 72)
        self.to_inches.scale(1, -1).translate(0, self.height).scale(1 / 72)
        for axes, (x, y, w, h) in self.boxes.items():
            axes.set_position((x / self.width, 1 - (y + h) / self.height, w / self.width, h / self.height))

    def drawing(self) -> Drawing:
        renderer = PageRenderer(self.width, self.height)

        def tiles(parts: list[_Part]) -> list[Tile]:
            return [
                Tile(x=p.x, y=p.y, width=p.width, height=p.height, markup=renderer.markup(p.artists))
                for p in parts
            ]

        return Drawing(width=self.width, height=self.height, panels=tiles(self.panels), keys=tiles(self.keys))


def _lay_out(job: Job) -> _Sheet:
    described, sheet = job.figure.panels, _Sheet()
    styles, scale = Styles(described, job.palette), Scale(described)
    plots = [_Plot(sheet.axes(), panel) for panel in described]
    for alike in grouped(plots, lambda plot: plot.panel.shares_axes or id(plot)):
        _plot_together(alike, styles, scale)
    frame = _Frame.around(plots, styles)
    across = 2 if job.figure.is_paired or len(plots) == 4 else min(len(plots), 3)
    for index, plot in enumerate(plots):
        row, column = divmod(index, across)
        sheet.panels.append(part := _Part(column * TILE, row * frame.height, TILE, frame.height, [plot.axes]))
        _label(sheet, part, plot, frame, styles)
        if plot.panel.cells:
            panels.write_cells(plot.axes, plot.panel, scale, frame.plot_width, frame.plot_height)
    _legend(sheet, described, styles, across * TILE)
    if scale.is_used:
        _colour_bar(sheet, scale)
    sheet.settle(across * TILE)
    return sheet


@dataclass
class _Plot:
    """A panel on its axes."""

    axes: Any
    panel: Panel

    def numbers(self, axis: str) -> ticks.Ticks:
        values = [
            value for series in self.panel.series for value in getattr(series, axis) if value is not None
        ]
        whole = axis == "x" and bool(values) and all(value == int(value) for value in values)
        is_log = getattr(self.axes, f"get_{axis}scale")() == "log"
        low, high = getattr(self.axes, f"get_{axis}lim")()
        return ticks.numeric(low, high, log=is_log, whole=whole)

    def yticks(self) -> ticks.Ticks:
        return ticks.rows(self.panel.yticks) if self.panel.yticks else self.numbers("y")

    def xticks(self, room: float) -> ticks.Ticks:
        if self.panel.xticks:
            return ticks.columns(self.panel.xticks, room)
        return ticks.across(self.numbers("x"), room)

    def fits(self, styles: Styles) -> list[tuple[str, dict[str, Any]]]:
        """The label and line of each fit. They differ between panels, so each panel has their legend."""
        return [
            (wrapped(f"fit: {series.label}" if series.label else "fit", TILE - SWATCH - 30, lines=1), style)
            for series, style in zip(self.panel.series, panels.looks(self.panel, styles), strict=True)
            if series.tone == "fit"
        ]


def _plot_together(plots: list[_Plot], styles: Styles, scale: Scale) -> None:
    """Plot panels on equal scales and limits."""
    for axis in "xy":
        if panels.is_logarithmic([plot.panel for plot in plots], axis):
            for plot in plots:
                getattr(plot.axes, f"set_{axis}scale")("log")
                getattr(plot.axes, f"{axis}axis").set_minor_locator(NullLocator())
    for plot in plots:
        panels.plot(plot.axes, plot.panel, styles, scale)
    continuous = [plot for plot in plots if not plot.panel.cells]
    filled = [plot.axes for plot in continuous if plot.panel.series] or [plot.axes for plot in continuous]
    xs, ys = np.array([axes.get_xlim() for axes in filled]), np.array([axes.get_ylim() for axes in filled])
    for plot in continuous:
        panel, xlimits, ylimits = plot.panel, (xs.min(), xs.max()), (ys.min(), ys.max())
        if panel.equal:
            reach = max(np.ptp(xlimits) / 1.5, np.ptp(ylimits)) * np.array([-0.5, 0.5])
            xlimits, ylimits = np.mean(xlimits) + 1.5 * reach, np.mean(ylimits) + reach
            plot.axes.set_aspect("equal")
        plot.axes.set_xlim(*((-0.5, len(panel.xticks) - 0.5) if panel.xticks else xlimits))
        plot.axes.set_ylim(*((len(panel.yticks) - 0.5, -0.5) if panel.yticks else panel.ylimits or ylimits))


@dataclass(frozen=True)
class _Frame:
    """The margins around the plot in every tile of a figure, in pixels."""

    left: float
    top: float
    plot_width: float
    plot_height: float
    under_ticks: float
    under_label: float
    height: float

    @classmethod
    def around(cls, plots: list[_Plot], styles: Styles) -> _Frame:
        """The frame that has room for the text of each of the plots."""
        yticks = [plot.yticks() for plot in plots]
        plot_height = max(PLOT_HEIGHT, *(len(one.labels) * (one.height + 2) for one in yticks))
        ylabel = max(lettering.height(_ylabel(plot.panel, plot_height)) for plot in plots)
        left = ylabel + 16 + max(one.width for one in yticks)
        numbers = [plot.numbers("x").width / 2 for plot in plots if not plot.panel.xticks]
        right = max([14, *numbers])
        xticks = [plot.xticks(TILE - left - right) for plot in plots]
        for one in xticks:
            if one.is_slanted:  # the first labels reach down and to the left
                left = max(left, one.height + 4 - (TILE - left - right) / len(one.labels) / 2)
        top = 10 + max(lettering.height(_title(plot.panel), LARGE) for plot in plots)
        under_ticks = top + plot_height + 10 + max(plot.xticks(TILE - left - right).height for plot in plots)
        under_label = (
            under_ticks + 2 + max(lettering.height(_xlabel(plot.panel, left, right)) for plot in plots)
        )
        height = under_label + 17 * max(len(plot.fits(styles)) for plot in plots) + 6
        return cls(left, top, TILE - left - right, plot_height, under_ticks, under_label, math.ceil(height))


def _title(panel: Panel) -> str:
    return wrapped(panel.title, TILE - 12, LARGE)


def _xlabel(panel: Panel, left: float, right: float) -> str:
    return wrapped(panel.xlabel, TILE - left + right - 8)


def _ylabel(panel: Panel, plot_height: float) -> str:
    return wrapped(panel.ylabel, plot_height + 10)


def _set_ticks(axis: Any, chosen: ticks.Ticks) -> None:
    slant = {"rotation": ticks.SLANT, "ha": "right", "rotation_mode": "anchor"} if chosen.is_slanted else {}
    axis.set_ticks(chosen.places, chosen.labels, **slant)
    axis.set_label_coords(0, 0)  # as for the title: the labels are written apart


def _label(sheet: _Sheet, part: _Part, plot: _Plot, frame: _Frame, styles: Styles) -> None:
    """Place the plot in its tile, with its ticks, title, axis labels and the legend of its fits."""
    panel, middle = plot.panel, frame.left + frame.plot_width / 2
    sheet.boxes[plot.axes] = part.x + frame.left, part.y + frame.top, frame.plot_width, frame.plot_height
    _set_ticks(plot.axes.xaxis, plot.xticks(frame.plot_width))
    _set_ticks(plot.axes.yaxis, plot.yticks())
    title = _title(panel)
    centre = min(middle, TILE - 4 - lettering.width(title, LARGE) / 2)
    sheet.write(part, centre, frame.top - 6, title, size=LARGE, va="bottom")
    sheet.write(
        part, middle, frame.under_ticks, _xlabel(panel, frame.left, TILE - frame.left - frame.plot_width)
    )
    ylabel = _ylabel(panel, frame.plot_height)
    sheet.write(part, 4, frame.top + frame.plot_height / 2, ylabel, rotation=90, rotation_mode="anchor")
    for index, (label, style) in enumerate(plot.fits(styles)):
        x = min(frame.left, TILE - SWATCH - 4 - lettering.width(label))
        sheet.key(part, x, frame.under_label + 17 * index, label, style)


def _legend(sheet: _Sheet, described: list[Panel], styles: Styles, room: float) -> None:
    """One legend under all panels, each entry a tile, in rows that wrap."""
    entries = {
        (series.label, series.tone): styles.line(series)
        for panel in described
        for series in panel.series
        if series.label and series.tone != "fit"
    }
    shown = [(label, style) for (label, _), style in entries.items()]
    if len(shown) > MAX_KEYS:
        shown[MAX_KEYS:] = [(f"and {len(shown) - MAX_KEYS} more", {"linestyle": ""})]
    x, y = 0.0, sheet.panels[-1].y + sheet.panels[-1].height
    for label, style in shown:
        label = wrapped(label, TILE - SWATCH - 14)
        width, height = (
            math.ceil(SWATCH + lettering.width(label)) + 12,
            math.ceil(lettering.height(label)) + 7,
        )
        if x + width > room:
            x, y = 0.0, max(part.y + part.height for part in sheet.keys)
        sheet.keys.append(part := _Part(x, y, width, height))
        sheet.key(part, 0, 0, label, style)
        x += width


def _colour_bar(sheet: _Sheet, scale: Scale) -> None:
    label, margin = wrapped(scale.label, TILE - 12, lines=2), 36
    top = max(part.y + part.height for part in (*sheet.panels, *sheet.keys))
    axes = sheet.axes()
    sheet.keys.append(part := _Part(0, top, TILE, 40 + math.ceil(lettering.height(label)), [axes]))
    sheet.boxes[axes] = margin, top + 4, TILE - 2 * margin, 10
    ramp = scale.colours(np.linspace(0, 1, 96)[None], bytes=True)
    axes.imshow(ramp, aspect="auto", interpolation="none", extent=(0, 1, 0, 1))
    axes.spines[:].set_visible(False)
    ends = [10**end if scale.log else end for end in (scale.low, scale.high)]
    chosen = ticks.across(ticks.numeric(ends[0], ends[1], scale.log), TILE - 2 * margin)
    _set_ticks(axes.xaxis, ticks.Ticks(scale.place(chosen.places).tolist(), chosen.labels))
    _set_ticks(axes.yaxis, ticks.Ticks([], []))
    sheet.write(part, TILE / 2, 36, label)
    for is_clipped, x, words in zip(
        scale.is_clipped, (margin / 2, TILE - margin / 2), ("≤", "≥"), strict=True
    ):
        if is_clipped:
            sheet.write(part, x, 3, words)
