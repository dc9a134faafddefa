"""The calibration's cases, and the three rules that judge them."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.calibration import networks
from studyrunner.analyses.criteria import analysis as criteria
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.analyses.sampling.trained import Trained
from studyrunner.analyses.verdict import analysis as verdict
from studyrunner.analyses.verdict.rule import rule
from studyrunner.expr import parse
from studyrunner.models.network import Network
from studyrunner.results.intervals import correlation
from studyrunner.spec.analyses import Criteria, Verdict
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.reading.document import read
from studyrunner.spec.study import Variant
from studyrunner.spec.systems import System
from studyrunner.systems.simulate import simulate

HALVES = read(Path(__file__).with_name("systems.yaml")).plain()
LISTED = ("first", "second")
TRANSFORMER, MLP = {"type": "transformer", "width": 32}, {"type": "mlp", "width": 64}


@dataclass
class Case:
    """`open` names the hypotheses that are certainly not used, but of which the construction does not
    settle whether they are encoded: either answer is right for them."""

    system: str
    kind: str
    truth: dict
    open: set
    subject: Subject

    def right(self, name, called):
        return called in ("absent", "encoded_only") if name in self.open else called == self.truth[name]


def cases(half, name, trained=True):
    entry = HALVES[half][name]
    splits = {"train": {"trajectories": 1500}, "test": {"trajectories": 1500}}
    system = System.model_validate(entry["system"] | {"steps": 30, "splits": splits})
    train, test = (simulate(name, system, split) for split in splits)
    first, second, outsider = (Hypothesis.model_validate(entry[key]) for key in (*LISTED, "outsider"))
    estimates = {key: parse(text) for key, text in entry.get("estimates", {}).items()}
    listed = {"first": first, "second": second}
    made = []

    def add(kind, network, used, decoys=(), is_open=lambda hypothesis: False):
        truth = {
            key: "used" if h is used else "encoded_only" if h in decoys else "absent"
            for key, h in listed.items()
        }
        unsettled = {key for key, h in listed.items() if h is not used and is_open(h)}
        hypotheses = [Variant(key, {}, h) for key, h in listed.items()]
        made.append(
            Case(
                name, kind, truth, unsettled, Subject(Trained(network, train, 0), {"test": test}, hypotheses)
            )
        )

    plans = [
        (first, []),
        (second, []),
        (first, [second]),
        (second, [first]),
        (outsider, []),
        (outsider, [first]),
    ]
    for seed, (used, decoys) in enumerate(plans):
        kind = "decoy" if decoys else "outside" if used is outsider else "wired"
        anyway = functools.partial(networks.present_anyway, train, estimates, used=used, decoys=decoys)
        add(kind, networks.wired(train, estimates, used, decoys, seed), used, decoys, anyway)
    add("untrained", Network(networks.model(TRANSFORMER), train, 7), None)
    for used, architecture in ((first, TRANSFORMER), (second, MLP)) if trained else ():
        add(
            "imitator",
            networks.imitator(train, estimates, used, architecture, 8),
            used,
            is_open=lambda hypothesis: True,
        )
    return made


def evidence(subject):
    return verdict.gather(subject.samples(Verdict()))


def by_verdict(cases):
    return [{name: called for name, (called, _) in rule(evidence(case.subject)).items()} for case in cases]


def by_verdict_without_formulas(cases):
    """What is left when the user declares only intermediates."""
    bare = [
        Variant(h.name, {}, h.spec.model_copy(update={"predicts": None})) for h in cases[0].subject.hypotheses
    ]
    return by_verdict([replace(case, subject=replace(case.subject, hypotheses=bare)) for case in cases])


def _measured(cases, metric):
    for case in cases:
        if not hasattr(case, "criteria"):
            case.criteria = criteria.analyse(case.subject, Criteria())
    return np.array([[case.criteria.get(metric, hypothesis=name) for name in LISTED] for case in cases])


def _called(encoding, used):
    calls = np.where(encoding < 0.5, "absent", np.where(used, "used", "encoded_only"))
    return [dict(zip(LISTED, row, strict=True)) for row in calls.tolist()]


def by_best_probe(cases):
    """Encoded from R² 0.5; the best encoded is used."""
    encoding = _measured(cases, "model_encoding")
    return _called(encoding, encoding == encoding.max(1, keepdims=True))


def by_four_criteria(cases):
    """Used if encoded, better encoded in the system's better networks, the best at explaining a site,
    and better than guessing the mean when put in its place."""
    encoding, explained, errors = (
        _measured(cases, f"model_{m}") for m in ("encoding", "explained", "intervention_mse")
    )
    performance = -np.log([case.criteria.get("model_mse") for case in cases])
    follows = np.array([correlation(column, performance) > 0 for column in encoding.T])
    guess = np.array([[case.criteria.details["mean_guess"]] for case in cases])
    return _called(encoding, follows & (explained == explained.max(1, keepdims=True)) & (errors < guess))


RULES = {
    "verdict": by_verdict,
    "verdict, from intermediates alone": by_verdict_without_formulas,
    "best probe": by_best_probe,
    "four criteria": by_four_criteria,
}
