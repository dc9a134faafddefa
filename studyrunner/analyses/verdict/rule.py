"""The decision rule: from the evidence on each hypothesis to its verdict.

docs/verdicts.md states it, and how often it is wrong.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from studyrunner.results.records import Basis, VerdictLabel

AGREES = 0.8  # a behavioural agreement from here on is a yes
DISAGREES = 0.7  # and below this, a no
HALF = 0.5  # an R², an interchange or an erasure from here on is a yes
LITTLE = 0.4  # and below this, a no
ABOVE_CONTROL = 0.25
LEADS = 2 / 3
SAME = 0.05  # rivals whose expectations differ by less are one algorithm
CLOSE = 0.25  # and so are those that differ by less than this, if neither leads

RESPONSE = ("prediction_off", "jacobian", "jacobian_off")
STEERING = ("interchange", "interchange_held", "interchange_linear", "reading")
Answer = Literal["yes", "no", "unclear"]


@dataclass(frozen=True)
class Rivalry:
    """A hypothesis against one rival. `gap` is how far apart their expectations are, from 0 up. `lead` runs
    from 0, where the model sides with the rival, to 1."""

    gap: float
    lead: float


@dataclass
class Evidence:
    """`metrics` are the verdict analysis's own, as far as the hypothesis and the model allow them.

    `inferred` says that it uses values that the model is not shown. The model then has to infer them from
    its inputs, so its response to those may rightly differ from the hypothesis's.
    """

    metrics: dict[str, float] = field(default_factory=dict)
    inferred: bool = False
    rivals: dict[str, Rivalry] = field(default_factory=dict)

    def weakest(self, *names: str) -> str | None:
        """The name of the lowest of these metrics, if it has any of them."""
        return min((name for name in names if name in self.metrics), key=self.metrics.__getitem__, default=None)

    def least(self, *names: str) -> float:
        """The lowest of these metrics; NaN, which fails every comparison, if it has none of them."""
        name = self.weakest(*names)
        return math.nan if name is None else self.metrics[name]

    @property
    def has_formula(self) -> bool:
        return "prediction" in self.metrics

    @property
    def encoded(self) -> bool:
        """Whether a probe reads the intermediates, and leaves at most half of what its best control leaves."""
        r2, control = self.least("encoding"), self.least("encoding_control")
        return r2 >= HALF and 1 - r2 <= HALF * (1 - control)

    @property
    def unexplained(self) -> float | None:
        """What its weakest test misses, of the tests that it would have to pass."""
        mechanism = max(
            (value for value in (self.least(*RESPONSE), self.steering) if not math.isnan(value)), default=math.nan
        )
        scores = [value for value in (self.least("prediction"), mechanism) if not math.isnan(value)]
        return 1 - min(1.0, max(0.0, min(scores))) if scores else None

    @property
    def steering(self) -> float:
        """The strength of the evidence from edits: the weakest part of the interchange or, without one, the erasure."""
        return self.least(*STEERING) if "interchange" in self.metrics else self.least("erasure")


@dataclass(frozen=True)
class Decision:
    """`reason` is a clause without numbers; the metrics that it `cites` are quoted after it."""

    answer: Answer
    basis: Basis | None
    reason: str
    cites: tuple[str, ...] = ()
    equivalent: tuple[str, ...] = ()


def misprediction(evidence: Evidence) -> Decision | None:
    """A "no" if the model's predictions on the data are not the hypothesis's, beyond mere roughness."""
    if evidence.least("prediction") < DISAGREES:
        return Decision("no", "behaviour", "The model's predictions differ from this one's", ("prediction",))
    if evidence.least("overlooked") > evidence.least("overlooked_limit"):
        reason = "The model's predictions depart from this one's in a systematic way"
        return Decision("no", "behaviour", reason, ("prediction", "overlooked", "overlooked_limit"))
    if evidence.least("beyond_linear") < HALF:
        reason = "Beyond a fixed linear filter, the model's predictions differ from this one's"
        return Decision("no", "behaviour", reason, ("beyond_linear",))
    return None


def behaviour_says_no(evidence: Evidence) -> Decision | None:
    """A "no" that needs no look inside the model."""
    if found := misprediction(evidence):
        return found
    if not evidence.inferred and evidence.least(*RESPONSE) < DISAGREES:
        reason = "The model predicts much the same on the data, but responds differently to perturbed inputs"
        return Decision("no", "behaviour", reason, _present(evidence, "prediction", evidence.weakest(*RESPONSE)))
    return None


def _present(evidence: Evidence, *names: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name in evidence.metrics and name))


def steers(evidence: Evidence) -> bool:
    """Whether edits show that the prediction runs through the intermediates."""
    if "interchange" in evidence.metrics:
        control = max(evidence.metrics.get(f"interchange_{name}", 0) for name in ("control", "untrained"))
        return evidence.steering >= HALF and evidence.metrics["interchange"] - control >= ABOVE_CONTROL
    above = evidence.least("erasure") - evidence.least("erasure_control")
    return evidence.encoded and evidence.steering >= HALF and above >= ABOVE_CONTROL


def decide_alone(evidence: Evidence) -> Decision:
    """Whether the hypothesis is used, before its rivals are considered."""
    if found := behaviour_says_no(evidence):
        return found
    swapped = "interchange" in evidence.metrics
    edit = "swapping" if swapped else "erasing"
    edits = ("interchange", evidence.weakest(*STEERING)) if swapped else ("erasure", "erasure_control")
    behaviour = ("prediction", evidence.weakest(*RESPONSE))
    predicts = evidence.least("prediction") >= AGREES

    if predicts and evidence.least(*RESPONSE) >= AGREES:
        reason = "The model makes the same predictions, and responds in the same way to perturbed inputs"
        if not steers(evidence):
            return Decision("yes", "behaviour", reason, _present(evidence, *behaviour))
        reason += f"; {edit} the intermediates inside it has the expected effect"
        return Decision("yes", "both", reason, _present(evidence, *behaviour, edits[0]))

    if steers(evidence) and not evidence.has_formula:
        reason = f"{edit.capitalize()} the intermediates inside the model has the expected effect"
        return Decision("yes", "intervention", reason, _present(evidence, *edits))
    if steers(evidence) and predicts and evidence.inferred:
        reason = f"The model makes the same predictions, and {edit} the intermediates inside it has the expected effect"
        return Decision("yes", "both", reason, _present(evidence, "prediction", *edits))

    only_edits_can_show = evidence.inferred or not evidence.has_formula
    if only_edits_can_show and evidence.steering < LITTLE:
        reason = f"{edit.capitalize()} the intermediates inside the model has too little of the expected effect"
        return Decision("no", "intervention", reason, _present(evidence, *edits))
    if not evidence.has_formula and not swapped and "encoding" in evidence.metrics and not evidence.encoded:
        return Decision("no", "intervention", "The model holds no clear copy of the intermediates to act on")

    if not evidence.has_formula and math.isnan(evidence.steering):
        return Decision("unclear", None, "It has no formula, and no intermediates that can be edited in this model")
    if predicts and evidence.inferred and math.isnan(evidence.steering):
        reason = "Any accurate model would predict as it does, and it has no intermediates that can be edited in this one"
        return Decision("unclear", None, reason, ("prediction",))
    cites = _present(evidence, *behaviour, *(edits if only_edits_can_show else ()))
    return Decision("unclear", None, "The model follows it only roughly", cites)


def _against_rivals(name: str, evidence: Evidence, alone: Mapping[str, Decision]) -> Decision:
    own = alone[name]
    if own.answer == "no":
        return own
    used = {rival: found for rival, found in evidence.rivals.items() if alone[rival].answer == "yes"}
    distinct = {rival: found for rival, found in used.items() if found.gap >= SAME}
    for rival, found in sorted(distinct.items(), key=lambda item: item[1].lead):
        if found.lead < 1 - LEADS:
            basis = alone[rival].basis
            return Decision("no", basis, f"Where the two differ, the model sides with {rival}", ("lead",))
    return own


def decide(evidence: Mapping[str, Evidence]) -> dict[str, Decision]:
    """Each hypothesis's decision. Of those that pass alone, the model's nearest stand; equivalent ones stand together."""
    alone = {name: decide_alone(one) for name, one in evidence.items()}
    standing = {name: _against_rivals(name, one, alone) for name, one in evidence.items()}
    decisions = dict(standing)
    for name, own in standing.items():
        if own.answer != "yes":
            continue
        others = {r: found for r, found in evidence[name].rivals.items() if standing[r].answer == "yes"}
        if level := [rival for rival, found in others.items() if found.gap >= CLOSE]:
            reason = f"It passes its tests, but so does {' and '.join(level)}, and the model sides with neither"
            decisions[name] = Decision("unclear", None, reason, ("lead",))
        else:
            decisions[name] = Decision("yes", own.basis, own.reason, own.cites, tuple(others))
    return decisions


def verdict(decision: Decision, evidence: Evidence) -> tuple[VerdictLabel, Decision]:
    """The verdict. A "no" is parted by whether the intermediates are encoded, and its reason then says which."""
    if decision.answer != "no":
        return "used" if decision.answer == "yes" else "undetermined", decision
    if "encoding" not in evidence.metrics:
        return "absent", decision
    if evidence.encoded:
        reading = "the intermediates can be read from it all the same"
    elif evidence.metrics["encoding"] < HALF:
        reading = "a probe reads less than half of the intermediates' variance"
    else:
        reading = "the intermediates are not read clearly better than from a control"
    cites = (*decision.cites, "encoding", "encoding_control")
    explained = Decision("no", decision.basis, f"{decision.reason}; {reading}", cites)
    return "encoded_only" if evidence.encoded else "absent", explained
