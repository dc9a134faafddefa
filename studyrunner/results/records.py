"""The records of a finished study, as results.json, run.json and report.json hold them."""

from __future__ import annotations

from typing import Any, Literal

from studyrunner.results.figures import Figure, Record

FORMAT = 1
Where = dict[str, str | int | float]
VerdictLabel = Literal["used", "encoded_only", "absent", "undetermined"]
Basis = Literal["behaviour", "intervention", "both"]


class Estimate(Record):
    """The mean over seeds with its 95% interval. An undefined value is null, with a reason."""

    value: float | None
    ci: tuple[float, float] | None = None
    per_seed: dict[str, float | None] = {}
    reason: str | None = None
    interval: Literal["seeds", "this model only"] | None = None

    def bare(self) -> Estimate:
        """As a table's cell."""
        return Estimate(value=self.value, ci=self.ci, reason=self.reason, interval=self.interval)


class Measured(Estimate):
    analysis: str
    metric: str
    where: Where
    headline: bool = True


class ClaimResult(Estimate):
    """A claim's outcome. `holds` says whether the value itself is within the bounds."""

    id: str
    text: str
    expression: str
    bounds: tuple[float | None, float | None]
    status: Literal["supported", "refuted", "inconclusive", "provisional", "undefined"]
    holds: bool | None
    published: float | None
    headline: bool = False
    group: str = ""


class VerdictResult(Record):
    """A verdict on one hypothesis for one model.

    `basis` is the evidence that decided it. `equivalent` names the hypotheses that are the same algorithm
    on this model, and so share the verdict. Where none is used, one is the `closest`. `unexplained` is the
    share of what the hypothesis should account for that it misses.
    """

    analysis: str
    where: Where
    verdict: VerdictLabel
    sentence: str
    per_seed: dict[str, VerdictLabel | None]
    basis: Basis | None = None
    equivalent: list[str] = []
    closest: bool = False
    unexplained: float | None = None


class Skill(Record):
    """How well one model predicts its test split, beside the best plain baseline.

    `ratio` is the model's mean squared error over the baseline's: above 1, the baseline is better.
    """

    where: Where
    mse: Estimate
    baseline: Literal["mean_guess", "persistence", "linear"]
    ratio: Estimate


class Results(Record):
    """results.json: on one machine and device, the same study always gives the same bytes."""

    format: int
    study: str
    metrics: list[Measured]
    claims: list[ClaimResult]
    verdicts: list[VerdictResult]
    skills: list[Skill] = []


class StepRecord(Record):
    kind: Literal["simulate", "train", "analyse"]
    name: str
    cached: bool
    seconds: float
    peak_mb: float | None = None
    error: str | None = None


class RunRecord(Record):
    """run.json: whatever may differ between two runs of one study."""

    format: int
    started: str
    seconds: float
    versions: dict[str, str]
    hardware: dict[str, str | int]
    steps: list[StepRecord]


class Table(Record):
    name: str
    title: str
    columns: list[str]
    rows: list[list[str | Estimate]]
    code: list[int] = []  # the columns that hold expressions
    caption: str = ""


class Section(Record):
    """One part of a report: a system, a model, a hypothesis or an analysis."""

    name: str = ""
    kind: str = ""
    title: str = ""
    text: str = ""
    reading: str = ""
    notes: list[str] = []
    tables: list[Table] = []
    snippets: list[str] = []  # YAML to paste into a study
    figures: list[Figure] = []


class Summary(Record):
    """All that one analysis found, over its models and seeds."""

    section: Section
    metrics: list[Measured]
    verdicts: list[VerdictResult]


class Document(Record):
    """report.json: with the other two, all that rendering needs, the figures' data included."""

    format: int
    title: str
    question: str
    profile: str | None
    seeds: list[int]
    study_yaml: str
    needs_trust: bool
    settings: dict[str, Any]
    failures: list[str]
    systems: list[Section]
    models: list[Section]
    hypotheses: list[Section]
    analyses: list[Section]
    templates: dict[str, str] = {}  # the user's own, by file name
    figure_formats: list[Literal["pdf", "svg"]] = []


class Report(Record):
    """A report folder's contents."""

    results: Results
    run: RunRecord
    document: Document
