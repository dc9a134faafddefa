"""A difference between two reports as tables, and as the files of its folder."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Any

from studyrunner.report import pages, text
from studyrunner.report.compare import Difference
from studyrunner.report.files import placed
from studyrunner.results.records import Report, Table
from studyrunner.results.runs import named

MAX_FIGURES = 24


def tables(difference: Difference, most: int) -> list[Table]:
    """One for each kind of change that there is, cut to `most` rows."""

    def setting(value: Any) -> str:
        return (
            "(not set)"
            if value is None
            else value
            if isinstance(value, str)
            else json.dumps(value, ensure_ascii=False)
        )

    verdict = {True: "yes", False: "no", None: "untested"}
    rest = Counter(
        (one["only_in"].upper(), one["kind"], one.get("analysis") or one["id"])
        for one in difference.unmatched
    )
    parts: dict[str, tuple[list[str], list[Any]]] = {
        "Settings": (
            ["setting", "A", "B"],
            [[c["path"], setting(c["a"]), setting(c["b"])] for c in difference.settings],
        ),
        "Claims": (
            ["claim", "A", "B"],
            [
                [c["text"], *(f"{c[side]} ({text.number(c[f'{side}_value'])})" for side in "ab")]
                for c in difference.claims
            ],
        ),
        "Verdicts": (
            ["analysis", "about", "A", "B"],
            [[c["analysis"], named(c["where"]), c["a"], c["b"]] for c in difference.verdicts],
        ),
        "Metrics": (
            ["metric", "about", "A", "B", "effect", "significant"],
            [
                [
                    f"{c['analysis']}.{c['metric']}",
                    named(c["where"]),
                    text.number(c["a"]),
                    text.number(c["b"]),
                ]
                + [
                    f"{text.number(c['effect'], 2)} sd" if c["effect"] else f"{c['relative']:.0%}",
                    verdict[c["significant"]],
                ]
                for c in difference.metrics
            ],
        ),
        "Only on one side": (
            ["side", "kind", "of", "how many"],
            [[*key, str(count)] for key, count in rest.items()],
        ),
    }
    return [
        Table(
            name=text.slug(title),
            title=title,
            columns=columns,
            rows=rows[:most],
            caption=f"The first {most} of {len(rows):,}; the JSON has all." * (len(rows) > most),
        )
        for title, (columns, rows) in parts.items()
        if rows
    ]


def diff_files(
    difference: Difference, reports: tuple[Report, Report], folders: tuple[Path, Path]
) -> dict[str, bytes]:
    """Figures that both reports have and that differ stand side by side, those of the most changed analyses first."""
    a, b = (
        {
            name: (one.section, figure)
            for part in placed(report.document).values()
            for one in part
            for name, figure in one.figures()
        }
        for report in reports
    )
    rank = list(dict.fromkeys(change["analysis"] for change in difference.metrics))
    changed = [name for name in a if name in b and a[name][1].panels != b[name][1].panels]
    changed.sort(
        key=lambda name: (
            rank.index(a[name][0].name)
            if name.startswith("analysis") and a[name][0].name in rank
            else len(rank)
        )
    )
    files: dict[str, bytes] = {}
    figures = []
    for name in changed[:MAX_FIGURES]:
        paths = [folder / "figures" / f"{name}.png" for folder in folders]
        # A link in someone else's folder must not bring one of the user's files into the page.
        if all(
            path.is_file() and path.resolve().is_relative_to(folder.resolve())
            for path, folder in zip(paths, folders, strict=True)
        ):
            sides = [
                (side.upper(), f"figures/{name}-{side}.png", path.read_bytes())
                for side, path in zip("ab", paths, strict=True)
            ]
            files |= {file: content for _, file, content in sides}
            figures.append({"section": b[name][0], "figure": b[name][1], "sides": sides})
    context = {
        "names": [folder.resolve().name for folder in folders],
        "difference": difference,
        "tables": tables(difference, 200),
        "figures": figures,
        "more_figures": max(0, len(changed) - MAX_FIGURES),
    }
    return (
        files
        | pages.render("diff", context)
        | {"diff.json": json.dumps(difference.as_dict(), ensure_ascii=False).encode()}
    )
