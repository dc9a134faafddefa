"""What your own analysis, architecture or dynamics imports."""

from studyrunner.results.figures import OWN, REFERENCE, Figure, Panel, line, points
from studyrunner.results.findings import Findings
from studyrunner.spec.analysis import Analysis, Metric
from studyrunner.spec.fields import Expression, Number, Whole, option
from studyrunner.spec.models import Architecture
from studyrunner.spec.systems import Dynamics

__all__ = [
    "OWN", "REFERENCE", "Analysis", "Architecture", "Dynamics", "Expression", "Figure", "Findings", "Metric",
    "Number", "Panel", "Whole", "line", "option", "points",
]  # fmt: skip
