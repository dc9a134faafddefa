"""Builders that turn an analysis's tidy findings into figures, over its models and seeds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from studyrunner.grouping import grouped
from studyrunner.results.figures import MAX_PANELS, REFERENCE, Figure, Panel, Series, evenly, line, points
from studyrunner.results.findings import Curve, Grid
from studyrunner.results.layout import merge
from studyrunner.results.records import Where
from studyrunner.results.runs import Run, Runs, named


@dataclass(frozen=True)
class Chart:
    """A figure's words. The caption says what to look for. `overlay` and `pooled` are as in `Figure`."""

    name: str
    title: str
    caption: str
    overlay: bool = False
    pooled: bool = False

    def of(self, panels: list[Panel]) -> list[Figure]:
        """The figure with these panels, thinned if they are too many; none without panels."""
        if not panels:
            return []
        return [
            Figure(name=self.name, title=self.title, caption=self.caption, panels=evenly(panels, MAX_PANELS))
        ]

    def of_models(self, models: Sequence[list[Run]], draw: Callable[[Run], list[Panel]]) -> list[Figure]:
        """One figure from the panels that `draw` gives for each seed of each model; none if it gives none."""
        drawn = []
        for seeds in models:
            figures = [Figure(**vars(self), panels=panels) for run in seeds if (panels := draw(run))]
            if figures:
                drawn.append((seeds[0].where, seeds[0].model.coordinates, figures))
        return [merge(drawn)] if drawn else []

    def of_sweeps(self, sweeps: Sequence[list[Run]], draw: Callable[[list[Run]], Panel]) -> list[Figure]:
        """A panel for each sweep, from all its models and seeds, under the sweep's name."""
        return self.of(
            [draw(sweep).model_copy(update={"title": named(sweep_of(sweep[0]))}) for sweep in sweeps]
        )


def sweeps(runs: Runs) -> list[list[Run]]:
    """The finished runs of each set of models that are compared, at each point of the analysis's own sweep."""
    return grouped(runs.done, lambda run: (run.group, run.analysis.label))


def sweep_of(run: Run) -> Where:
    """The coordinates of the metrics about the whole sweep that this run is part of."""
    return {"model": run.group, **run.analysis.coordinates}


def column(runs: Sequence[Run], metric: str, /, **where: Any) -> np.ndarray:
    """A metric's value in each run; NaN where it has none."""
    return np.array([run.findings.get(metric, **where) for run in runs])


def tone_of(where: Where) -> str:
    """The colour of the hypothesis at these coordinates."""
    return f"hypothesis:{where['hypothesis']}"


def as_line(curve: Curve, label: str = "", tone: str = "", **more: Any) -> Series:
    """The curve, with its band if it has one."""
    return line(curve.x, curve.y, label, tone, low=curve.low, high=curve.high, **more)


def as_points(curve: Curve, label: str = "", tone: str = "") -> Series:
    """The curve's points, unjoined."""
    return points(curve.x, curve.y, label, tone)


def diagonal(values: Sequence[float | None], label: str) -> Series:
    """The dashed line y = x over the span of these values."""
    finite = [value for value in values if value is not None] or [1]
    return line(np.array([min(finite), max(finite)]), np.array([min(finite), max(finite)]), label, REFERENCE)


def heatmap(
    grid: Grid, xlabel: str, ylabel: str, shade_label: str, shade_range: tuple[float, float] = (0, 1)
) -> Panel:
    """The grid as a panel, under the name of its coordinates."""
    return Panel(
        title=named(grid.where),
        xlabel=xlabel,
        ylabel=ylabel,
        cells=grid.cells,
        xticks=grid.columns,
        yticks=grid.rows,
        shade_label=shade_label,
        shade_range=shade_range,
    )
