"""Run bundled studies, and keep their Markdown reports in reports/: python -m tools.reports [STUDY]..."""

import shutil
import sys
from pathlib import Path

import studyrunner
from studyrunner.spec.bundled import bundled

REPORTS = Path(__file__).parent.parent / "reports"


def keep(name, folder):
    """Copy a report folder's Markdown, and the images that it shows."""
    figures = REPORTS / "figures" / name
    shutil.rmtree(figures, ignore_errors=True)
    shutil.copytree(folder / "figures", figures, ignore=shutil.ignore_patterns("*.pdf", "*.svg"))
    text = (folder / "report.md").read_text("utf-8").replace("](figures/", f"](figures/{name}/")
    (REPORTS / f"{name}.md").write_text(text, "utf-8")


if __name__ == "__main__":
    for study in sys.argv[1:] or bundled("study"):
        keep(study, studyrunner.run(study).folder)
