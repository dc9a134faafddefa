"""The parts of a report that describe the study itself: systems, models, hypotheses and settings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from studyrunner.results.figures import OWN, Figure, Panel, line
from studyrunner.results.intervals import estimate
from studyrunner.results.layout import merge
from studyrunner.results.records import Section, Table
from studyrunner.results.runs import grouped
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.reading.compose import SECTIONS
from studyrunner.spec.study import Study, Variant
from studyrunner.spec.systems import System

Meta = Mapping[str, Any]


def _equations(name: str, title: str, rows: list[list[str]]) -> Table:
    return Table(
        name=name, title=title, columns=["part", "definition"], rows=[list(row) for row in rows], code=[1]
    )


def system_section(name: str, system: System, splits: Mapping[str, Meta]) -> Section:
    """`splits` holds what the store says of each split that was simulated."""
    parts: list[tuple[str, list[str]]] = [
        (
            "parameters",
            [
                f"{k} = {e}"
                for k, e in system.constants().items()
                if k != "dt" or not (system.data and system.data.time)
            ],
        ),
        ("initial state", [f"{k}(0) = {e}" for k, e in system.state.items()]),
        ("inputs", [f"{k} = {e}" for k, e in system.inputs.items()]),
        ("dynamics", [f"d{k}/dt = {e}" for k, e in system.ode.items()]),
        ("dynamics", [f"next {k} = {e}" for k, e in system.map.items()]),
        ("dynamics", [f"{k}(t) = {e}" for k, e in system.solution.items()]),
        ("dynamics", [f"d state/dt = ({system.linear}) @ state"] if system.linear else []),
        ("dynamics", [system.dynamics.type] if system.dynamics else []),
        ("recordings", [str(system.data.path)] if system.data else []),
        ("quantities", [f"{k} = {e}" for k, e in system.quantities.items()]),
        ("tokens" if system.tokens else "observed", [", ".join(map(str, system.observed))]),
        ("predicted", [", ".join(map(str, system.predict))] if system.predict else []),
        ("observation noise", [str(system.observation_noise)] if system.observation_noise else []),
    ]
    rows = [[part * (index == 0), text] for part, texts in parts for index, text in enumerate(texts)]
    sizes: list[Any] = [
        [
            split,
            f"{meta['count']:,}",
            f"{meta['points']:,}",
            "; ".join(f"{k} = {e}" for k, e in system.splits[split].parameters.items()),
        ]
        for split, meta in splits.items()
    ]
    tables = [_equations("equations", "Definition", rows)]
    tables += [
        Table(
            name="splits",
            title="Splits",
            columns=["split", "trajectories", "points", "differs in"],
            rows=sizes,
            code=[3],
        )
    ] * bool(sizes)
    figures = [_trajectories(split, meta) for split, meta in list(splits.items())[:1]]
    return Section(
        name=name, kind="system", title=system.title or name, text=system.text, tables=tables, figures=figures
    )


def _trajectories(split: str, meta: Meta) -> Figure:
    names, shown = meta["features"], [(np.array(one["t"]), np.array(one["obs"])) for one in meta["preview"]]
    tones = [f"scale:{index / 4:.2f}" for index in range(len(shown))]
    panels = [
        Panel(
            xlabel="t",
            ylabel=name,
            series=[line(t, obs[entry], tone=tone) for (t, obs), tone in zip(shown, tones, strict=True)],
        )
        for entry, name in enumerate(names[:2])
    ]
    if len(names) > 1:
        series = [line(obs[0], obs[1], tone=tone) for (_, obs), tone in zip(shown, tones, strict=True)]
        panels.append(Panel(xlabel=names[0], ylabel=names[1], series=series))
    return Figure(
        name="trajectories",
        title="Sample trajectories",
        caption=f"The first {len(shown)} of {split}, as a model sees them.",
        panels=panels,
    )


def _listed(settings: Mapping[str, Any], swept: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key} {swept.get(key, value)}" for key, value in settings.items() if value not in (None, [], {})
    )


def _swept(variants: Sequence[Variant[Any]]) -> dict[str, str]:
    values = {
        key: list(dict.fromkeys(v.coordinates[key] for v in variants)) for key in variants[0].coordinates
    }
    listed = {key: axis if len(axis) <= 12 else [*axis[:3], "...", axis[-1]] for key, axis in values.items()}
    return {key: f"[{', '.join(map(str, axis))}]" for key, axis in listed.items()}


def model_sections(study: Study, trained: Mapping[tuple[str, int], Meta]) -> list[Section]:
    rows: list[Any] = []
    sections, curves, losses = [], [], []
    for variants in grouped(study.models, lambda model: model.name):
        spec, swept = variants[0].spec, _swept(variants)
        settings = spec.settings()
        general = {key: settings[key] for key in ("system", "context", "normalise", "bins", "weights")}
        training = _listed(settings["training"] | {"batch": spec.batch}, swept) if spec.training else "none"
        rows = [
            ["data", _listed(general, swept)],
            ["architecture", _listed(settings["architecture"], swept)],
            ["training", training],
        ]
        name = variants[0].name
        sections.append(
            Section(
                name=name,
                kind="model",
                title=spec.title or name,
                text=spec.text,
                tables=[_equations("settings", "Settings", rows)],
            )
        )
    for model in study.models:
        metas = {seed: trained[model.label, seed] for seed in study.seeds if (model.label, seed) in trained}
        fitted = {str(seed): meta["curve"] for seed, meta in metas.items() if meta["curve"]}
        if metas:
            final = (
                estimate({seed: curve["loss"][-1] for seed, curve in fitted.items()}).bare() if fitted else ""
            )
            steps = f"{np.mean([curve['steps'][-1] for curve in fitted.values()] or [0]):,.0f}"
            losses.append(
                [model.label, f"{next(iter(metas.values()))['parameters']:,}", str(len(metas)), steps, final]
            )
        if fitted:
            curves.append(
                (
                    {"model": model.name, **model.coordinates},
                    model.coordinates,
                    [_curve(c) for c in fitted.values()],
                )
            )
    table = Table(
        name="losses",
        title="Training",
        columns=["model", "parameters", "seeds", "steps", "final training loss"],
        rows=losses,
    )
    return [
        *sections,
        Section(
            name="training",
            kind="training",
            title="Training",
            tables=[table],
            figures=[merge(curves)] if curves else [],
        ),
    ]


def _curve(curve: Meta) -> Figure:
    panel = Panel(
        xlabel="step",
        ylabel="training loss",
        log="y",
        series=[line(np.array(curve["steps"]), np.array(curve["loss"]), tone=OWN)],
    )
    caption = (
        "Mean squared error in normalised units, at the training noise; cross-entropy for a model with bins."
    )
    return Figure(
        name="loss", title="Loss curves", caption=caption, panels=[panel], overlay=True, pooled=True
    )


def hypothesis_section(variants: Sequence[Variant[Hypothesis]]) -> Section:
    name, spec, swept = variants[0].name, variants[0].spec, _swept(variants)
    rows = [
        *(["with", f"{key} = {swept.get(key, e)}"] for key, e in spec.define.items()),
        *(["computes", f"{key} = {swept.get(key, e)}"] for key, e in spec.intermediates.items()),
        *([["predicts", str(spec.predicts)]] if spec.predicts else []),
        *([f"map at lag {lag}", str(e)] for lag, e in enumerate(spec.linear_map)),
    ]
    title = f"{spec.title} ({name})" if spec.title else name
    return Section(
        name=name,
        kind="hypothesis",
        title=title,
        text=spec.text,
        tables=[_equations("definition", "Definition", rows)],
    )


def _flat(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _flat(child, f"{path}.{key}")
    elif value not in (None, "", []):
        yield path, value


def settings(study: Study) -> dict[str, Any]:
    """Every setting by its dotted path, defaults included, so that a diff compares what ran and not how it was written."""
    flat: dict[str, Any] = {
        "study": study.name,
        "title": study.title,
        "question": study.question,
        "seeds": study.seeds,
    }
    for name, spec in (
        *((f"systems.{k}", v) for k, v in study.systems.items()),
        *((f"claims.{k}", v) for k, v in study.claims.items()),
    ):
        flat |= _flat(spec.model_dump(mode="json"), name)
    for section in SECTIONS[1:]:
        for variants in grouped(getattr(study, section), lambda variant: variant.name):
            name = f"{section}.{variants[0].name}"
            points = [dict(_flat(variant.spec.model_dump(mode="json"), name)) for variant in variants]
            for path in dict.fromkeys(path for point in points for path in point):
                values = list({repr(point.get(path)): point.get(path) for point in points}.values())
                flat[path] = values[0] if len(values) == 1 else values
    return flat
