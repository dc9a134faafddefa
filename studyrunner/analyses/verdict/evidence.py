"""Gathering the evidence on each of a model's hypotheses: behaviour first, then probes and edits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

from studyrunner.analyses.sampling.folds import FIT, TEST
from studyrunner.analyses.sampling.predictors import Predictor
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.statistics.probes import Targets, intermediates
from studyrunner.analyses.verdict import interchange
from studyrunner.analyses.verdict.agreement import Comparison, size
from studyrunner.analyses.verdict.behaviour import Behaviour
from studyrunner.analyses.verdict.carriers import CLEAR, FAINT, carriers
from studyrunner.analyses.verdict.encoding import Encoding
from studyrunner.analyses.verdict.erasure import erasure
from studyrunner.analyses.verdict.interchange import Interchange, Task
from studyrunner.analyses.verdict.pairs import Pairs
from studyrunner.analyses.verdict.perturbation import last_counted, typical_steps
from studyrunner.analyses.verdict.rule import (
    HALF,
    LITTLE,
    Evidence,
    Rivalry,
    behaviour_says_no,
    decide,
    decide_alone,
)
from studyrunner.analyses.verdict.sufficiency import sufficiency
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.variants import Variant

FITTING = (1500, 32_000, 2)  # at most so many windows and so many positions, and donors for each window
SCORING = (400, 8000, 1)


@dataclass
class _Case:
    """One hypothesis's evidence, with the comparisons by name on which it can be held against a rival."""

    hypothesis: Variant[Hypothesis]
    evidence: Evidence
    comparisons: dict[str, Comparison] = field(default_factory=dict)

    def add(self, metrics: Mapping[str, float]) -> None:
        self.evidence.metrics |= {name: value for name, value in metrics.items() if math.isfinite(value)}


def gather(samples: Samples) -> dict[str, Evidence]:
    """The evidence on each hypothesis, by its label."""
    subject = samples.subject
    cases = [_Case(h, Evidence(inferred=Predictor(samples, h).inferred)) for h in subject.hypotheses]
    if with_formula := [c for c in cases if c.hypothesis.spec.predicts or c.hypothesis.spec.linear_map]:
        behaviour = Behaviour(samples)
        for case in with_formula:
            found = behaviour.evidence(case.hypothesis)
            case.add(found.metrics)
            case.comparisons["on the data"] = found.on_data
            if not case.evidence.inferred:
                case.comparisons["off the data"] = found.off_data

    groups = intermediates(samples) if subject.network.layer_sites else {}
    targets = Targets(samples, groups) if groups else None
    inside = _Inside(samples, targets) if targets and targets.values.shape[2] else None
    probed = [case for case in cases if inside and inside.targets.columns.get(case.hypothesis.label)]
    for case in probed:
        assert inside
        inside.examine(case)

    for case, rival in itertools.permutations(cases, 2):
        if found_rivalry := _rivalry(case, rival, targets):
            case.evidence.rivals[rival.hypothesis.label] = found_rivalry
    evidence = {case.hypothesis.label: case.evidence for case in cases}
    _add_leads(evidence)
    if inside:
        inside.control_for_byproducts(evidence)
    return evidence


class _Inside:
    """Probes and edits for the intermediates `targets`."""

    def __init__(self, samples: Samples, targets: Targets) -> None:
        self.samples, self.targets, self.encoding = samples, targets, Encoding(samples, targets)
        units = typical_steps(samples)[1]
        self.pairs: list[Pairs] = []
        self.values: list[Tensor] = []
        for fold, (windows, positions, rounds) in ((FIT, FITTING), (TEST, SCORING)):
            most = min(windows, max(64, positions // samples.context))
            part = last_counted(samples, samples.folds == fold, most, samples.last)
            self.pairs.append(Pairs(part, rounds, units))
            self.values.append(targets.values[(samples.folds == fold) & samples.mask[:, -1]][:most])

    def examine(self, case: _Case) -> None:
        label = case.hypothesis.label
        case.add(self.encoding.metrics(label))
        if not case.evidence.has_formula:
            case.add({"sufficiency": sufficiency(self.samples, case.hypothesis)})
        values = [value[..., self.targets.independent(label)] for value in self.values]
        late = [value[:, -pairs.scored :] for value, pairs in zip(values, self.pairs, strict=True)]
        lags, least = 2, FAINT if case.evidence.inferred else CLEAR
        if held_at := carriers(self.pairs[0], late[0], least, lags):
            case.add(erasure(self.pairs[1], held_at))
        elif case.evidence.inferred:
            # A hidden value may be a plain difference of the last two inputs, and still be worked out and used.
            lags = 1
            held_at = carriers(self.pairs[0], late[0], least, lags)
        if not held_at:
            return
        tasks = []
        for pairs, targets in zip(self.pairs, late, strict=True):
            expected = pairs.expected(case.hypothesis)
            if expected is None or not size(expected[pairs.counted]) > 1e-9:
                return
            tasks.append(Task(pairs, expected, targets, lags))
        scoring = self.pairs[1]
        differences = (values[1][scoring.donors] - values[1][scoring.bases])[:, -scoring.edited :]
        self._interchange(case, list(held_at), tasks, differences)

    def _interchange(self, case: _Case, sites: list[str], tasks: list[Task], differences: Tensor) -> None:
        subject, evidence = self.samples.subject, case.evidence
        # An edit that could not change the verdict is left at its first guess.
        could_steer = not behaviour_says_no(evidence) and evidence.least("encoding") >= LITTLE / 2
        steps = (2 if subject.dry_run else interchange.STEPS) if could_steer else 0
        edit = Interchange(subject.network, sites, tasks[0], tasks[1], steps)
        case.comparisons["swapped"] = swap = edit.swap()
        case.add({"interchange": swap.agreement, "interchange_control": edit.random_swap()})
        case.add({"reading": edit.reading()})
        if case.hypothesis.spec.predicts:
            case.comparisons["held"] = held = edit.held(case.hypothesis)
            case.add({"interchange_held": held.agreement})
        else:
            case.add({"interchange_linear": edit.linear_swap(differences)})
        if evidence.steering >= HALF and steps and (untrained := subject.trained.untrained):
            control = Interchange(untrained, sites, tasks[0], tasks[1], steps)
            case.add({"interchange_untrained": control.swap().agreement})

    def control_for_byproducts(self, evidence: Mapping[str, Evidence]) -> None:
        """What a used hypothesis computes may make another's intermediates readable, as a by-product."""
        answers = {name: decision.answer for name, decision in decide(evidence).items()}
        probed = [name for name, one in evidence.items() if "encoding_control" in one.metrics]
        if not (used := [name for name in probed if answers[name] == "yes"]):
            return
        for name in probed:
            if answers[name] == "no":
                metrics = evidence[name].metrics
                metrics["encoding_control"] = max(
                    metrics["encoding_control"], self.encoding.byproduct(name, used)
                )


def _rivalry(case: _Case, rival: _Case, targets: Targets | None) -> Rivalry | None:
    """The two compared where they differ most; None if nothing sets one against the other."""
    if not case.evidence.has_formula:
        return _rivalry_of_intermediates(case, rival, targets)
    if not rival.evidence.has_formula:
        return None
    names = [name for name in case.comparisons if name in rival.comparisons]
    if "off the data" in names:  # neither infers anything, so behaviour says all
        names = ["on the data", "off the data"]
    gaps = {name: case.comparisons[name].gap(rival.comparisons[name]) for name in names}
    widest = max(gaps, key=gaps.__getitem__)
    return Rivalry(gaps[widest], case.comparisons[widest].lead(rival.comparisons[widest]))


def _rivalry_of_intermediates(case: _Case, rival: _Case, targets: Targets | None) -> Rivalry | None:
    """Without a formula, a hypothesis excludes no other. It loses only to one that the same edit fits far better."""
    own, other = case.hypothesis.label, rival.hypothesis.label
    if not targets or not (targets.columns.get(own) and targets.columns.get(other)):
        return None
    ranks = {len(targets.independent(*names)) for names in ([own], [other], [own, other])}
    if len(ranks) == 1:
        return Rivalry(0, 0.5)
    for name in ("interchange_linear", "sufficiency"):
        if name in case.evidence.metrics and name in rival.evidence.metrics:
            ours, theirs = (abs(1 - one.evidence.metrics[name]) + 0.02 for one in (case, rival))
            lead = theirs / (ours + theirs)
            return Rivalry(1, lead) if not 1 / 3 <= lead <= 2 / 3 else None
    return None


def _add_leads(evidence: Mapping[str, Evidence]) -> None:
    """The metric `lead`: against the strongest of the rivals that pass alone, or else of all."""
    passing = {name for name, one in evidence.items() if decide_alone(one).answer == "yes"}
    for one in evidence.values():
        leads = {name: found.lead for name, found in one.rivals.items() if math.isfinite(found.lead)}
        if leads:
            one.metrics["lead"] = min(leads[name] for name in leads.keys() & passing or leads)
