"""The one rule that turns evidence into a verdict. docs/methods.md states it, and how often it is wrong."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from studyrunner.results.records import VerdictLabel

READABLE = 0.5  # R², at least
BEYOND = 0.5  # of the variance that the best control leaves, the probe leaves at most this share
AGREES = 0.8
DISAGREES = 0.7
STEERS = 0.5  # interchange, at least; and half of this above its control
INERT = 0.05  # erasure, at most
LEADS = 2 / 3


@dataclass
class Evidence:
    """`values` are the verdict analysis's metrics, as far as the hypothesis allows them.

    `inferred` says that it uses values that the model is not shown. The model then has to infer them from
    its inputs, so its derivatives may rightly differ from the hypothesis's.
    """

    values: dict[str, float] = field(default_factory=dict)
    leads: dict[str, float] = field(default_factory=dict)  # by rival
    twins: list[str] = field(default_factory=list)  # rivals whose intermediates span the same values
    inferred: bool = False

    def worst(self, *names: str) -> float | None:
        return min((self.values[name] for name in names if name in self.values), default=None)

    @property
    def encoded(self) -> bool:
        r2, control = self.values.get("encoding", 0), self.values.get("encoding_control", 0)
        return r2 >= READABLE and 1 - r2 <= BEYOND * (1 - control)

    @property
    def steers(self) -> bool:
        swap = self.values.get("interchange", 0)
        return swap >= STEERS and swap - self.values["interchange_control"] >= STEERS / 2

    @property
    def inert(self) -> bool:
        return self.encoded and self.values.get("erasure", 1) <= INERT

    def reading(self) -> str:
        if "encoding" not in self.values:
            return ""
        scores = f"R² {self.values['encoding']:.2f}, best control {self.values['encoding_control']:.2f}"
        return (
            f"its intermediates are encoded ({scores})"
            if self.encoded
            else f"its intermediates do not stand out from the controls ({scores})"
        )


def _alone(evidence: Evidence) -> tuple[bool | None, str]:
    """Whether it is used, before rivals are considered, and why; None if the evidence does not say."""
    values = evidence.values
    on, robust = (
        evidence.worst("prediction"),
        evidence.worst("prediction", "prediction_off", "jacobian", "jacobian_off"),
    )
    if on is not None and on < DISAGREES:
        return False, f"The model does not predict as it does (agreement {on:.2f})"
    if evidence.inert:
        return False, "Erasing its intermediates leaves the prediction as it was"
    if robust is not None and robust >= AGREES:
        return True, f"The model behaves as it does on and off the data (agreement at least {robust:.2f})"
    if robust is not None and not evidence.inferred:
        if robust < DISAGREES:
            return False, f"The model responds to its inputs in another way (agreement {robust:.2f})"
        return None, f"The model behaves only roughly as it does (agreement {robust:.2f})"
    if on is not None and min(on, values.get("lead_over_truth", 0)) >= AGREES:
        return True, f"The model predicts as it does (agreement {on:.2f}), even where it is wrong"
    if evidence.steers and (on is None or on >= AGREES):
        return (
            True,
            f"Swapping in another trajectory's intermediates changes the prediction as it should (interchange {values['interchange']:.2f})",
        )
    if (
        "interchange" not in values
        and evidence.encoded
        and values.get("erasure", 0) > max(1, 2 * values.get("erasure_control", 0))
    ):
        return True, "Erasing its intermediates moves the prediction far more than a random edit does"
    if "encoding" in values and not evidence.encoded and not evidence.steers:
        return False, "Nothing inside the model points to it"
    if "interchange" in values:
        return (
            None,
            f"Its intermediates sway the prediction, but swapping them has only part of the effect it should (interchange {values['interchange']:.2f})",
        )
    return None, "It declares too little for a decisive test"


def favoured(evidence: Mapping[str, Evidence]) -> dict[str, tuple[bool | None, str]]:
    alone = {name: _alone(one) for name, one in evidence.items()}
    outcome = dict(alone)
    for name, one in evidence.items():
        if alone[name][0] is False:
            continue
        used = [rival for rival in evidence if rival != name and alone[rival][0]]
        level = [
            r
            for r in used
            if (one.leads[r] < LEADS if r in one.leads else r in one.twins)
            and evidence[r].steers >= one.steers
        ]
        if closer := [rival for rival, lead in one.leads.items() if lead < 1 - LEADS]:
            outcome[name] = False, f"Where the two disagree, the model sides with {closer[0]}"
        elif steering := [
            r
            for r in used
            if evidence[r].steers > one.steers and one.leads.get(r, 0) < LEADS and "encoding" in one.values
        ]:
            outcome[name] = False, f"The prediction follows the intermediates of {steering[0]}, not these"
        elif level and alone[name][0]:
            outcome[name] = None, f"The data cannot tell it apart from {' or '.join(level)}"
    return outcome


def rule(evidence: Mapping[str, Evidence]) -> dict[str, tuple[VerdictLabel, str]]:
    """Each hypothesis's verdict, with its reason as a sentence."""
    verdicts: dict[str, tuple[VerdictLabel, str]] = {}
    for name, (used, why) in favoured(evidence).items():
        one = evidence[name]
        if used is False:
            reading = one.reading() and f", {'although' if one.encoded else 'and'} {one.reading()}"
            verdicts[name] = "encoded_only" if one.encoded else "absent", f"{why}{reading}."
        else:
            verdicts[name] = "used" if used else "undetermined", f"{why}."
    return verdicts
