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
BEYOND_LINEAR = 0.6  # lower, as a discrete rule's truncation error weighs more in its nonlinear part
EXACT = 0.9  # a hypothesis that agrees so well with the truth is the system's own law
OWN_ERROR = 0.2  # and its bars for `prediction` are lower by this
HALF = 0.5  # an R², an interchange or an erasure from here on is a yes
LITTLE = 0.4  # and below this, a no
MARGIN = 0.01  # by which a score must pass its control, however near 1 both are
SUFFICES = 0.85  # a formula that was free to fit the model has to come closer than a given one
INERT = 0.05  # an erasure this near to 0 changed nothing
LEADS = 2 / 3  # a lead from here on beats the rival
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
        return min(
            (name for name in names if name in self.metrics), key=self.metrics.__getitem__, default=None
        )

    def least(self, *names: str) -> float:
        """The lowest of these metrics; NaN, which fails every comparison, if it has none of them."""
        name = self.weakest(*names)
        return math.nan if name is None else self.metrics[name]

    @property
    def has_formula(self) -> bool:
        """Whether its predictions could be compared with the model's."""
        return "prediction" in self.metrics

    def stands_out(self, name: str, *controls: str) -> bool:
        """Whether a score reaches a half, and leaves at most half of what the best of its controls leaves."""
        control = max(0, *(self.metrics.get(one, 0) for one in controls))
        score = self.least(name)
        return 1 - score <= HALF * (1 - control) and score - control >= MARGIN

    @property
    def allowance(self) -> float:
        """What is taken off the bars for `prediction` where the hypothesis is the system's own law.

        A miss with nothing systematic in it is then just the model's error.
        """
        is_own_law = self.least("true_law") >= EXACT and self.least("beyond_linear") >= DISAGREES
        return OWN_ERROR if is_own_law and not self.inferred else 0

    @property
    def encoded(self) -> bool:
        """Whether a probe reads the intermediates clearly better than its controls do."""
        return self.stands_out("encoding", "encoding_control")

    @property
    def unexplained(self) -> float | None:
        """What its weakest test misses, of the tests that it would have to pass."""
        routes = (self.least(*RESPONSE), self.steering, self.least("sufficiency"))  # passing one is enough
        mechanism = max((value for value in routes if not math.isnan(value)), default=math.nan)
        scores = [value for value in (self.least("prediction"), mechanism) if not math.isnan(value)]
        return 1 - min(1.0, max(0.0, min(scores))) if scores else None

    @property
    def steering(self) -> float:
        """The strength of the evidence from edits: the weakest part of the interchange or, without one, the erasure."""
        if "interchange" not in self.metrics:
            return self.least("erasure")
        parts = {name: self.metrics[name] for name in STEERING if name in self.metrics}
        # A model that responds as it should with nothing held has passed the test of holding.
        if "interchange_held" in parts and self.least(*RESPONSE) > parts["interchange_held"]:
            parts["interchange_held"] = self.least(*RESPONSE)
        return min(parts.values())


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
    if evidence.least("prediction") < DISAGREES - evidence.allowance:
        return Decision("no", "behaviour", "The model's predictions differ from this one's", ("prediction",))
    if evidence.least("overlooked") > evidence.least("overlooked_limit"):
        reason = "The model's predictions depart from this one's in a systematic way"
        return Decision("no", "behaviour", reason, ("prediction", "overlooked", "overlooked_limit"))
    if evidence.least("beyond_linear") < BEYOND_LINEAR:
        reason = "Beyond a fixed linear filter, the model's predictions differ from this one's"
        return Decision("no", "behaviour", reason, ("beyond_linear",))
    return None


def behaviour_says_no(evidence: Evidence) -> Decision | None:
    """A "no" that needs no look inside the model."""
    if found := misprediction(evidence):
        return found
    if not evidence.inferred and evidence.least(*RESPONSE) < DISAGREES:
        reason = "The model predicts much the same on the data, but responds differently to perturbed inputs"
        return Decision(
            "no", "behaviour", reason, _present(evidence, "prediction", evidence.weakest(*RESPONSE))
        )
    return None


def _present(evidence: Evidence, *names: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name in evidence.metrics and name))


def steers(evidence: Evidence) -> bool:
    """Whether edits show that the prediction runs through the intermediates."""
    if "interchange" in evidence.metrics:
        controls = ("interchange_control", "interchange_untrained")
        return evidence.steering >= HALF and evidence.stands_out("interchange", *controls)
    return evidence.encoded and evidence.stands_out("erasure", "erasure_control")


def _edits(evidence: Evidence) -> tuple[str, tuple[str, ...]]:
    """The edit that was tried, in words, and its metrics to cite."""
    if "interchange" in evidence.metrics:
        return "swapping the intermediates", _present(evidence, "interchange", evidence.weakest(*STEERING))
    return "erasing the intermediates", _present(evidence, "erasure", "erasure_control")


def _with_formula(evidence: Evidence) -> Decision:
    if found := behaviour_says_no(evidence):
        return found
    edit, edit_scores = _edits(evidence)
    behaviour = _present(evidence, "prediction", evidence.weakest(*RESPONSE))
    predicts = evidence.least("prediction") >= AGREES - evidence.allowance
    if predicts and evidence.least(*RESPONSE) >= AGREES:
        reason = "The model makes the same predictions, and responds in the same way to perturbed inputs"
        if steers(evidence):
            return Decision(
                "yes", "both", f"{reason}; {edit} has the expected effect", (*behaviour, edit_scores[0])
            )
        return Decision("yes", "behaviour", reason, behaviour)
    if not evidence.inferred:
        return Decision("unclear", None, "The model follows it only roughly", behaviour)

    # The model has to infer what this hypothesis is given, so only edits can show that it works this way.
    cites = ("prediction", *edit_scores)
    if "interchange" not in evidence.metrics:
        reason = "It uses values that the model is not shown, and has no intermediates that can be swapped in the model"
        return Decision("unclear", None, reason, ("prediction",))
    if predicts and steers(evidence):
        return Decision(
            "yes", "both", f"The model makes the same predictions, and {edit} has the expected effect", cites
        )
    if evidence.steering < LITTLE:
        reason = f"The model predicts much the same, but {edit} does not work as it would in this algorithm"
        return Decision("no", "intervention", reason, cites)
    return Decision("unclear", None, "The model follows it only roughly", cites)


def _without_formula(evidence: Evidence) -> Decision:
    if "encoding" not in evidence.metrics:
        return Decision(
            "unclear", None, "It has no formula, and no intermediates that can be looked for in this model"
        )
    edit, edit_scores = _edits(evidence)
    swapped = "interchange" in evidence.metrics
    suffices = evidence.least("sufficiency") >= SUFFICES and evidence.least("encoding") >= HALF
    accounts = "The intermediates account for the model's predictions"
    if steers(evidence) and suffices:
        return Decision(
            "yes", "both", f"{accounts}, and {edit} has the expected effect", ("sufficiency", *edit_scores)
        )
    if steers(evidence) and swapped:
        return Decision("yes", "intervention", f"{edit.capitalize()} has the expected effect", edit_scores)
    if abs(evidence.least("erasure")) <= INERT and not evidence.steering >= LITTLE:
        return Decision("no", "intervention", "Erasing the intermediates changes nothing", ("erasure",))
    if suffices and not evidence.inferred:
        reason = f"{accounts}, on and off the data, and can be read from it"
        return Decision("yes", "behaviour", reason, ("sufficiency", "encoding"))
    if swapped and evidence.steering < LITTLE:
        return Decision(
            "no", "intervention", f"{edit.capitalize()} has too little of the expected effect", edit_scores
        )
    erases_all = steers(evidence) and evidence.steering >= AGREES  # as if the output were nonlinear in them
    if not evidence.inferred and evidence.least("sufficiency") < SUFFICES and not erases_all:
        return Decision(
            "no",
            "behaviour",
            "The intermediates do not account for the model's predictions",
            ("sufficiency",),
        )
    if not swapped and not evidence.encoded:
        return Decision("no", "intervention", "The model holds no clear copy of the intermediates to act on")
    cites = _present(evidence, "sufficiency", *edit_scores)
    return Decision("unclear", None, "The intermediates play a part, but the tests do not show which", cites)


def decide_alone(evidence: Evidence) -> Decision:
    """Whether the hypothesis is used, before its rivals are considered."""
    return _with_formula(evidence) if evidence.has_formula else _without_formula(evidence)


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
            reason = (
                f"It passes its tests, but so does {' and '.join(level)}, and the model sides with neither"
            )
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
