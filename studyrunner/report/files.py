"""A report as the files of its folder, and back."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from studyrunner.errors import InputError, Place, Problem
from studyrunner.report import pages, text
from studyrunner.results.figures import Figure
from studyrunner.results.records import FORMAT, Document, Estimate, Report, Results, RunRecord, Section, Table
from studyrunner.results.runs import named, shown

Job = tuple[Figure, Mapping[str, int], str]  # what `draw` takes
_RECORDS: dict[str, tuple[str, Any]] = {
    "results": ("results.json", Results),
    "run": ("run.json", RunRecord),
    "document": ("report.json", Document),
}


@dataclass(frozen=True)
class Placed:
    """A section with its anchor, which also starts its files' names."""

    section: Section
    id: str

    def figures(self) -> Iterator[tuple[str, Figure]]:
        return ((f"{self.id}-{text.slug(figure.name)}", figure) for figure in self.section.figures)

    def tables(self) -> Iterator[tuple[str, Table]]:
        return ((f"{self.id}-{text.slug(table.name)}", table) for table in self.section.tables)


def placed(document: Document) -> dict[str, list[Placed]]:
    taken: set[str] = set()

    def place(section: Section, prefix: str) -> Placed:
        anchor = f"{prefix}-{text.slug(section.name)}"
        while anchor in taken:
            anchor += "_"
        taken.add(anchor)
        return Placed(section, anchor)

    parts = {"systems": "system", "models": "model", "hypotheses": "hypothesis", "analyses": "analysis"}
    return {
        part: [place(section, prefix) for section in getattr(document, part)]
        for part, prefix in parts.items()
    }


def figure_jobs(document: Document) -> dict[str, Job]:
    """What to draw, by file name. A model or hypothesis has one colour throughout, by its order in the study."""
    tones = [f"{s.kind}:{s.name}" for s in (*document.models, *document.hypotheses) if s.kind != "training"]
    jobs: dict[str, Job] = {}
    for name, figure in (
        pair for part in placed(document).values() for one in part for pair in one.figures()
    ):
        used = {series.tone for panel in figure.panels for series in panel.series}
        places = {tone: index for index, tone in enumerate(tones) if tone in used}
        jobs |= {
            f"figures/{name}.{kind}": (figure, places, kind) for kind in ("png", *document.figure_formats)
        }
    return jobs


def _claims_table(results: Results) -> Table:
    rows: list[Any] = [
        [
            c.id,
            c.text,
            c.bare(),
            text.bounds(c),
            "" if c.published is None else f"{c.published:g}",
            text.status(c),
        ]
        for c in results.claims
    ]
    return Table(
        name="claims",
        title="Claims",
        columns=["id", "claim", "ours", "must be", "published", "status"],
        rows=rows,
    )


def _metrics_table(results: Results) -> Table:
    keys = list(dict.fromkeys(key for metric in results.metrics for key in metric.where))
    rows: list[list[str | Estimate]] = [
        [m.analysis, m.metric, *(shown(m.where.get(key, "")) for key in keys), m] for m in results.metrics
    ]
    return Table.model_construct(
        name="metrics", title="Metrics", columns=["analysis", "metric", *keys, "value"], rows=rows
    )


def _verdict_counts(results: Results) -> list[str]:
    """For a sweep: how often each hypothesis got each verdict."""
    counts: dict[str, Counter[str]] = {}
    for ruling in results.verdicts:
        about = named({key: ruling.where[key] for key in ("model", "hypothesis") if key in ruling.where})
        counts.setdefault(about, Counter())[ruling.verdict] += 1
    return [
        f"{about}: " + ", ".join(f"{count:,} {verdict}" for verdict, count in tally.most_common())
        for about, tally in counts.items()
    ]


def report_files(
    report: Report,
    draw_all: Callable[[dict[str, Job]], dict[str, bytes]],
    template: Mapping[str, str] | None = None,
) -> dict[str, bytes]:
    document, results = report.document, report.results
    parts, files = placed(document), draw_all(figure_jobs(document))
    tables = dict(pair for part in parts.values() for one in part for pair in one.tables()) | {
        "claims": _claims_table(results)
    }
    for name, table in tables.items():
        files |= {
            f"tables/{name}.csv": text.as_csv(table).encode(),
            f"tables/{name}.tex": text.as_latex(table).encode(),
        }
    files["tables/metrics.csv"] = text.as_csv(_metrics_table(results)).encode()
    context = parts | {
        "document": document,
        "results": results,
        "run": report.run,
        "tally": Counter(map(text.status, results.claims)).most_common(),
        "verdicts": [(named(ruling.where), ruling) for ruling in results.verdicts],
        "verdict_counts": _verdict_counts(results),
        "images": {
            name: files[f"figures/{name}.png"]
            for part in parts.values()
            for one in part
            for name, _ in one.figures()
        },
        "command": shlex.join(["studyrunner", "run", "study.yaml", *["--trust-code"] * document.needs_trust]),
    }
    files |= pages.render("report", context, document.templates | dict(template or {}))
    files["study.yaml"] = document.study_yaml.encode()
    files["report.json"] = document.model_dump_json(exclude_defaults=True).encode()
    files["run.json"] = (report.run.model_dump_json(indent=1) + "\n").encode()
    files["results.json"] = _lined(results.model_dump(mode="json")).encode()
    return files


def _lined(record: dict[str, Any]) -> str:
    """JSON with one line for each item of a list, which suits both reading and version control."""

    def dump(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n  " + ",\n  ".join(json.dumps(item, ensure_ascii=False) for item in value) + "\n ]"
        return json.dumps(value, ensure_ascii=False)

    return "{\n" + ",\n".join(f' "{key}": {dump(value)}' for key, value in record.items()) + "\n}\n"


def read_report(folder: Path) -> Report:
    records = {}
    for field, (name, record) in _RECORDS.items():
        place = Place(str(folder / name))
        try:
            data = json.loads((folder / name).read_bytes())
            if isinstance(data, dict) and data.get("format") != FORMAT:
                message = f"has report format {data.get('format')}, and this release reads format {FORMAT}. Upgrade studyrunner"
                raise InputError(Problem(message, place))
            records[field] = record.model_validate(data)
        except OSError as error:
            raise InputError(
                Problem(f"{error.strerror}. Give a folder that studyrunner run wrote", place)
            ) from None
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                Problem(f"is damaged: {first['msg']}", place, ".".join(map(str, first["loc"])))
            ) from None
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(Problem(f"is damaged: {error}", place)) from None
    return Report(**records)
