"""The four criteria for one model. `criteria_summary` compares them over a sweep."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.criteria.summary import summarise
from studyrunner.analyses.sampling.edits import replacement
from studyrunner.analyses.sampling.folds import TEST
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.sampling.subject import Subject, about
from studyrunner.analyses.statistics.probes import (
    CONSTANT_REASON,
    Reverse,
    Scores,
    Targets,
    intermediates,
    moments_of,
    read,
)
from studyrunner.analyses.statistics.ridge import fit
from studyrunner.models.control import NO_CONTROL_NOTE
from studyrunner.results.figures import Figure, Panel, line
from studyrunner.results.findings import Findings
from studyrunner.spec.analyses import Criteria
from studyrunner.spec.sites import matching

__all__ = ["analyse", "summarise"]


def random_functions(samples: Samples, count: int) -> Tensor:
    """Smooth random functions of the drawn parameters (of the observation, where none are drawn):
    cos(w·z + b) on standardised z, with about one radian of change in a deviation."""
    scope = samples.world
    z = torch.cat([samples.full(scope[name]) for name in samples.data.constants or ["obs"]], 2)
    z = ((z - z.mean((0, 1))) / z.std((0, 1))).nan_to_num(0, 0, 0)
    rng = samples.subject.rng("size control")
    weights = torch.from_numpy(rng.standard_normal((z.shape[2], count))) / z.shape[2] ** 0.5
    return torch.cos(z @ weights + torch.from_numpy(rng.uniform(0, 2 * np.pi, count)))


def analyse(subject: Subject, options: Criteria) -> Findings:
    samples, in_sample = subject.samples(options), options.in_sample
    network = subject.network
    sites = matching(options.sites, network.all_sites) if options.sites else network.layer_sites
    targets = Targets(samples, intermediates(samples))
    y, findings = targets.values, Findings(notes=targets.notes)
    trained = read(samples, y, sites, in_sample=in_sample)
    if subject.trained.untrained is None:
        untrained = torch.full_like(trained, torch.nan)
        findings.notes.append(NO_CONTROL_NOTE)
    else:
        untrained = read(samples, y, sites, subject.trained.untrained, in_sample=in_sample)
    spans = {name: targets.independent(name) for name in targets.columns}
    sizes = set(map(len, spans.values()))
    reverse = Reverse(samples, torch.cat([y, random_functions(samples, max(sizes))], 2), sites, in_sample)
    by_size = {size: reverse.probes(range(y.shape[2], y.shape[2] + size))[1] for size in sizes}
    combined = reverse.probes(targets.independent(*spans))[1]
    scored = samples.only(TEST) if in_sample is None else samples

    def error(pred: Tensor) -> float:
        return scored.average(scored.error(pred))

    def error_with(site: str, values: Tensor) -> float:
        return error(scored.predict({site: replacement(values, scored.complete)}))

    findings.add("model_mse", scored.settled(scored.error(scored.pred)))
    findings.add("model_explained_combined", combined.score, CONSTANT_REASON)
    details: list[dict] = []
    maps, curves, with_mean = [], [], {}
    for hypothesis in subject.hypotheses:
        name, where, columns = hypothesis.label, about(hypothesis), spans[hypothesis.label]
        encoding, (probes, explained) = Scores(targets.mean(trained, name)), reverse.probes(columns)
        site, probe = sites[explained.site], probes[explained.site]
        if site not in with_mean:
            with_mean[site] = error_with(site, probe.y_mean.expand(len(scored), -1, -1))
        written = probe(y[-len(scored) :, :, columns])
        quarters = [part.nanmean() for part in encoding.along.tensor_split(4)]
        findings.add("model_encoding", encoding.score, CONSTANT_REASON, **where)
        findings.add(
            "model_encoding_trend",
            quarters[3] - quarters[1],
            "it needs four positions and a varying target",
            **where,
        )
        findings.add("model_explained", explained.score if columns else np.nan, CONSTANT_REASON, **where)
        findings.add("model_intervention_mse", error_with(site, written), **where)
        findings.add("model_intervention_mse_control", with_mean[site], **where)
        pairs = {
            "encoding": encoding,
            "encoding_control": Scores(targets.mean(untrained, name)),
            "explained": explained,
            "explained_control": by_size[len(columns)],
        }
        details.append(
            {
                "where": where,
                "scores": {key: [scores.chosen, scores.score] for key, scores in pairs.items() if columns},
                "byproducts": _byproducts(samples, targets, spans, probe(y[..., columns]), in_sample)
                if len(subject.hypotheses) > 1
                else [],
            }
        )
        maps.append(encoding.heatmap(name, sites))
        curves.append(line(np.arange(y.shape[1]), encoding.along, name, f"hypothesis:{hypothesis.name}"))
    findings.details = {
        "hypotheses": details,
        "combined": [combined.chosen, combined.score],
        "mean_guess": error(network.mean_guess),
    }
    if y.shape[1] > 1:
        along = Panel(
            xlabel="position in the context", ylabel="R² at the best site", series=curves, ylimits=(0, 1.02)
        )
        findings.figures = [
            Figure(
                name="positions",
                title="Where the best model encodes each hypothesis",
                panels=maps,
                pooled=True,
            ),
            Figure(
                name="along", title="The best model's encoding along the context", panels=[along], pooled=True
            ),
        ]
    return findings


def _byproducts(
    samples: Samples, targets: Targets, spans: dict[str, list[int]], states: Tensor, in_sample: float | None
) -> list[list[float]]:
    """Each hypothesis's encoding and explained variance, in states that hold one hypothesis and nothing else."""
    forward = fit(moments_of(samples, states, targets.values), in_sample).r2[1]
    backward = moments_of(samples, targets.values, states)
    return [
        [
            float(targets.mean(forward, name).nanmean()),
            float(fit(backward.using(columns), in_sample).explained[1].nanmean()),
        ]
        for name, columns in spans.items()
    ]
