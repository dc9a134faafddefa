"""Showing progress and reports in a Jupyter notebook, with no widgets to install."""

from __future__ import annotations

import contextlib
import html
import sys
import time
from collections.abc import Iterator

from studyrunner.engine.progress import Pace, Progress, Silent
from studyrunner.results.records import StepRecord

REDRAW_SECONDS = 0.5


class NotebookProgress:
    """A bar and a line of text in the cell's output, and below them each step that fails."""

    def __init__(self) -> None:
        self._pace, self._drawn = Pace(), 0.0
        self._failures: list[str] = []
        self._display = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, text: str, with_bar: bool = True) -> None:
        """Replace what is shown."""
        bar = f'<progress value="{self._pace.share:.3f}"></progress> ' if with_bar else ""
        lines = [text, *self._failures[:10]]
        page = f"<div>{bar}{'<br>'.join(map(html.escape, lines))}</div>"
        self._display.update({"text/plain": "\n".join(lines), "text/html": page}, raw=True)
        self._drawn = time.monotonic()

    def phase(self, text: str) -> None:
        """Show that a new part of the run begins."""
        self.draw(text)

    def advance(self, done: float, total: float, running: list[str]) -> None:
        """Take the work done so far, and redraw if that is due."""
        self._pace.update(done, total)
        if time.monotonic() > self._drawn + REDRAW_SECONDS:
            self.draw(f"{self._pace}: {'; '.join(running[:3])}")

    def finished(self, record: StepRecord) -> None:
        """List the step, if it failed."""
        if record.error:
            self._failures.append(f"failed: {record.kind} {record.name}: {record.error}")


@contextlib.contextmanager
def default_progress() -> Iterator[Progress]:
    """What a run shows if its caller gives no `progress`: a bar in a notebook, and otherwise nothing."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        yield Silent()
        return
    shown, ending = NotebookProgress(), "Stopped."
    try:
        yield shown
        ending = "Done."
    finally:
        shown.draw(ending, with_bar=False)


def framed(page: str) -> str:
    """A whole HTML page as a cell's output. The frame keeps its styles and scripts from the notebook."""
    # Without a base, a link within the page would load the notebook in the frame.
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
    style = "width: 100%; height: 720px; border: 1px solid #8884; background: white"
    return f'<iframe title="Report" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
