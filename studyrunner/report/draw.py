"""Drawing a figure's description with matplotlib."""

from __future__ import annotations

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib import colors, ticker
from matplotlib.figure import Figure as Canvas

from studyrunner.results.figures import REFERENCE, Figure, Panel, Series

# Okabe and Ito's colours, then Tol's: distinct under the common kinds of colour blindness.
PALETTE = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#332288",
    "#E69F00",
    "#56B4E9",
    "#882255",
    "#999933",
    "#44AA99",
)
_FIXED = {REFERENCE: "#222222", "fit": "#222222", "control": "#8a8a8a", "truth": "#c4c4c4"}
_MARKERS = "osD^vP<>"
_STYLE: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.hashsalt": "studyrunner",
    "pdf.fonttype": 42,
}
_WIDTH = 10.0  # inches, of a full row of panels


def draw(job: tuple[Figure, Mapping[str, int], str]) -> bytes:
    """`job` is the figure, each model's and hypothesis's place in the palette, and the file format."""
    figure, places, file_format = job
    count = len(figure.panels)
    across = count if count <= 3 else 2 if count == 4 else 5 if count > 12 or count in (5, 10) else 3
    down = math.ceil(count / across)
    width = min(_WIDTH / across, 4.3) * (1.2 if across == 5 else 1)
    height = max(width * 0.72, 0.8 + 0.13 * max(min(len(panel.yticks), 30) for panel in figure.panels))
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        canvas = Canvas(figsize=(width * across + 0.3, height * down + 0.5), layout="constrained")
        grid = canvas.subplots(down, across, squeeze=False).ravel()
        painter = _Painter(figure, places)
        for index, axes in enumerate(grid):
            if index < count:
                painter.panel(axes, figure.panels[index], int(width * 12.5))
            else:
                axes.remove()
        painter.finish(canvas, list(grid[:count]), across)
        out = io.BytesIO()
        undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(file_format)
        canvas.savefig(out, format=file_format, dpi=130, metadata=undated)
    return _indexed(out) if file_format == "png" else out.getvalue()


def _indexed(png: io.BytesIO) -> bytes:
    """With a palette of 256 colours, a plot looks the same at a third of the size."""
    from PIL import Image

    out = io.BytesIO()
    Image.open(png).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        out, "png"
    )
    return out.getvalue()


def _text(text: str, width: int = 60) -> str:
    """The user's text, wrapped, and never read as mathematics."""
    return "\n".join(textwrap.wrap(text, width, max_lines=3, placeholder=" ...")).replace("$", r"\$")


def _array(values: Any) -> np.ndarray:
    return np.array(values, dtype=float)


class _Painter:
    def __init__(self, figure: Figure, places: Mapping[str, int]) -> None:
        self.panels = figure.panels
        series = [one for panel in figure.panels for one in panel.series]
        self.colours: dict[str, Any] = {
            tone: PALETTE[place % len(PALETTE)] for tone, place in places.items()
        } | _FIXED
        taken = {self.colours.get(one.tone) for one in series}
        # Series that are no model or hypothesis take colours from the palette's other end.
        free = itertools.cycle([c for c in PALETTE[4:] + PALETTE[:4] if c not in taken] or PALETTE)
        self.untoned = dict(
            zip(
                dict.fromkeys(one.label for one in series if one.tone not in self.colours), free, strict=False
            )
        )
        self.markers = dict(
            zip(dict.fromkeys(s.label for s in series if s.kind == "points"), itertools.cycle(_MARKERS))
        )
        self.legend: dict[tuple[str, str], Any] = {}
        self.shaded: Any = None
        values = _array(
            [v for p in figure.panels for v in (*p.cells, *(v for s in p.series for v in s.shade))]
        )
        first, log = figure.panels[0], "c" in figure.panels[0].log
        values = values[np.isfinite(values) & ((values > 0) | (not log))]
        ranges = [panel.shade_range for panel in figure.panels if panel.shade_range]
        low, high = (
            (np.min(ranges), np.max(ranges))
            if ranges
            else (values.min(), values.max())
            if len(values)
            else (1, 2)
        )
        self.norm = (colors.LogNorm if log else colors.Normalize)(
            low, high if high > low else low + (abs(low) or 1)
        )
        self.cmap = matplotlib.colormaps[
            "RdBu_r" if first.shade_range and low < 0 else "viridis"
        ].with_extremes(bad="#eeeeee")

    def colour(self, series: Series) -> Any:
        if series.tone.startswith("scale:"):
            return matplotlib.colormaps["viridis"](0.9 - 0.9 * float(series.tone[6:]))
        return self.colours.get(series.tone) or self.untoned[series.label]

    def panel(self, axes: Any, panel: Panel, characters: int) -> None:
        for axis in "xy":
            if axis in panel.log and any(v and v > 0 for one in panel.series for v in getattr(one, axis)):
                getattr(axes, f"set_{axis}scale")("log")
                spread = _array([v for one in panel.series for v in getattr(one, axis) if v and v > 0])
                ticks = getattr(axes, f"{axis}axis")
                ticks.set_minor_formatter(ticker.NullFormatter())
                if spread.max() < 100 * spread.min():
                    narrow = spread.max() < 3 * spread.min()
                    ticks.set_major_locator(
                        ticker.MaxNLocator(5) if narrow else ticker.LogLocator(subs=(1, 2, 5))
                    )
                    ticks.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
                if len(self.panels) > 6:
                    ticks.set_minor_locator(ticker.NullLocator())
        if panel.cells:
            self.heatmap(axes, panel)
        for series in panel.series:
            handle = self.series(axes, series, panel)
            if series.label and series.tone != "fit":
                self.legend.setdefault((series.label, series.tone), handle)
        if fits := [series.label for series in panel.series if series.tone == "fit"]:
            axes.text(0.98, 0.03, "\n".join(fits), transform=axes.transAxes, ha="right", va="bottom", size=8)
        if (
            "x" not in panel.log
            and panel.series
            and all(v is None or v == int(v) for s in panel.series for v in s.x)
        ):
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
        for axis, labels, most in ((axes.xaxis, panel.xticks, 12), (axes.yaxis, panel.yticks, 30)):
            if labels:
                every = (
                    math.ceil(len(labels) / most)
                    if len(labels) <= 2 * most
                    else math.ceil(len(labels) / (most / 2))
                )
                shown = [_text(label, 24) for label in labels[::every]]
                slanted = axis is axes.xaxis and sum(map(len, shown)) > characters * 0.8
                axis.set_ticks(
                    range(0, len(labels), every),
                    shown,
                    **({"rotation": 40, "ha": "right"} if slanted else {}),
                )
        if panel.ylimits:
            axes.set_ylim(*panel.ylimits)
        if panel.equal:
            axes.set_aspect("equal", adjustable="datalim")
        # A fixed height spares matplotlib from measuring every tick to place the title.
        axes.set_title(_text(panel.title, characters), y=1.0)
        axes.set(xlabel=_text(panel.xlabel, characters), ylabel=_text(panel.ylabel, int(characters * 0.72)))

    def heatmap(self, axes: Any, panel: Panel) -> None:
        cells = _array(panel.cells).reshape(len(panel.yticks), -1)
        self.shaded = axes.imshow(
            cells, norm=self.norm, cmap=self.cmap, aspect="auto", interpolation="nearest"
        )
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        if cells.shape[1] <= 8 and cells.size <= 100:
            for (row, column), value in np.ndenumerate(cells):
                if math.isfinite(value):
                    dark = np.dot(self.cmap(self.norm(value))[:3], (0.3, 0.6, 0.1)) < 0.5
                    text = (
                        f"{value:.2f}"
                        if "c" not in panel.log and abs(value) < 100
                        else f"{value:.1e}".replace("e-0", "e-")
                    )
                    axes.text(
                        column,
                        row,
                        text,
                        ha="center",
                        va="center",
                        size=7,
                        color="w" if dark else "k",
                        in_layout=False,
                    )

    def series(self, axes: Any, series: Series, panel: Panel) -> Any:
        x, y, low, high = map(_array, (series.x, series.y, series.low, series.high))
        colour = self.colour(series)
        if series.kind == "mark":
            return axes.vlines(x, 0, 1, colour, "--", transform=axes.get_xaxis_transform(), linewidth=1)
        if series.kind == "histogram":
            return axes.stairs(y, x, fill=True, color=colour, alpha=0.6)
        if series.kind == "bars":
            bars = axes.bar(x, y, 0.76 / sum(one.kind == "bars" for one in panel.series), color=colour)
            axes.vlines(x[: len(low)], low, high, "#222222", linewidth=1)
            return bars
        if series.kind == "line":
            if len(low):
                axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
            style = "--" if series.dashed or series.tone == REFERENCE else "-"
            width = {"truth": 4, REFERENCE: 1, "fit": 1}.get(series.tone, 1.5)
            marker = "o" if len(x) <= 10 and series.tone not in (REFERENCE, "fit", "truth") else ""
            return axes.plot(x, y, style, color=colour, linewidth=width, marker=marker, markersize=3.5)[0]
        if series.shade:
            self.shaded = axes.scatter(
                x, y, 7, _array(series.shade), norm=self.norm, cmap=self.cmap, linewidths=0, rasterized=True
            )
            return self.shaded
        if series.tone == REFERENCE:
            return axes.scatter(x, y, 22, colour, "x", linewidths=1.2, zorder=4)
        size, alpha = (70, 1) if len(x) <= 2 else (22, 0.8) if len(x) <= 130 else (7, 0.45)
        edge = {"edgecolors": "k", "linewidths": 0.8, "zorder": 5} if len(x) <= 2 else {"linewidths": 0}
        return axes.scatter(
            x,
            y,
            size,
            color=colour,
            marker=self.markers[series.label],
            alpha=alpha,
            rasterized=len(x) > 130,
            **edge,
        )

    def finish(self, canvas: Canvas, grid: list[Any], across: int) -> None:
        """Say once what all panels share: axis labels in a large grid, the colour scale and the legend."""
        if len(grid) > 3:
            for index, axes in enumerate(grid):
                if index % across and len({panel.ylabel for panel in self.panels}) == 1:
                    axes.set_ylabel("")
                if index + across < len(grid) and len({panel.xlabel for panel in self.panels}) == 1:
                    axes.set_xlabel("")
        if self.shaded is not None:
            label = _text(self.panels[0].shade_label, 40)
            canvas.colorbar(
                self.shaded,
                ax=grid,
                label=label,
                shrink=min(1, 1.5 * across / len(grid)),
                aspect=30,
                pad=0.02,
            )
        if entries := list(self.legend.items())[:24]:
            labels = [_text(label, 50) for (label, _), _ in entries]
            fits = int(canvas.get_figwidth() * 13 // (max(map(len, labels)) + 7))
            legend = canvas.legend(
                [handle for _, handle in entries],
                ["-"] * len(labels),
                loc="outside lower center",
                ncols=max(1, fits),
            )
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set_text(label)  # afterwards, as matplotlib hides a label that starts with _
            for handle in legend.legend_handles:
                if hasattr(handle, "set_sizes"):
                    handle.set_sizes([28])  # type: ignore[union-attr]
