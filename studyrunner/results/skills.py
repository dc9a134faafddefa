"""Each model against the best plain baseline, and the remark that comes first wherever it is the worse."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from studyrunner.expr import parse
from studyrunner.results.claims import evaluate
from studyrunner.results.records import Baseline, SampledMetric, Skill, Where
from studyrunner.results.runs import swept
from studyrunner.spec.analysis import SNAPSHOT
from studyrunner.spec.models import Model
from studyrunner.spec.variants import Variant

BASELINES: dict[Baseline, str] = {  # the plainest first, which wins a tie
    "mean_guess": "guessing the mean",
    "persistence": "repeating the last observation",
    "linear": "a fixed linear filter",
}
TIE = 1.25  # up to this ratio of errors, a model is level with a baseline
EXACT = 1e-14  # of the other baselines' error: a linear filter below this is exact, which no training reaches
NEARLY_EXACT = 1e-3  # of the same: a model below this can be level with a better filter
MAX_REMARKS = 3  # in full, in one place


def skill_of(model: Variant[Model], metrics: Sequence[SampledMetric]) -> Skill | None:
    """The model's skill, from its `mse` and those of the baselines; None if one of them is undefined."""
    errors = {metric.metric: metric.value for metric in metrics if metric.value is not None}
    if not errors.keys() >= {"mse", *(f"mse_{name}" for name in BASELINES)}:
        return None
    mse, plain = errors["mse"], {name: errors[f"mse_{name}"] for name in BASELINES}
    best = min(plain, key=plain.__getitem__)
    without_filter = min(plain["mean_guess"], plain["persistence"])
    # On smooth data a long filter can be all but exact, which says little against a model that nearly is.
    is_nearly_exact = mse <= NEARLY_EXACT * without_filter
    is_excused = plain["linear"] <= EXACT * without_filter or errors.get("overall_ratio", math.inf) <= TIE
    worse = mse > TIE * plain[best] and not (is_nearly_exact and is_excused)
    analysis = metrics[0].analysis
    return Skill(
        where={"model": model.name, **model.coordinates},
        mse=evaluate(parse(f"{analysis}.mse()"), metrics),
        baseline=best,
        ratio=evaluate(parse(f"{analysis}.mse() / {analysis}.mse_{best}()"), metrics),
        worse=worse,
        remark=_remark(model, mse, plain, best) + _advice(errors.get("advised_step")) if worse else "",
    )


def _remark(model: Variant[Model], mse: float, plain: dict[Baseline, float], best: Baseline) -> str:
    # To lose to the mean is the graver news, whichever baseline is best.
    winner: Baseline = "mean_guess" if mse > TIE * plain["mean_guess"] else best
    if mse < 1e6 * plain[winner]:
        ratio = mse / plain[winner]
        by = f"{ratio:,.0f} times as large" if ratio >= 10 else f"{ratio:.1f} times as large"
    else:
        by = f"{mse:.2g}, against {plain[winner]:.2g}"
    error = "mean squared error" if model.spec.last_only else "mean squared error, late in the context,"
    remark = f"The model {model.label} predicts worse than {BASELINES[winner]}: its {error} is {by}."
    if model.spec.training and model.spec.training.noise:
        remark += " It was trained on noisy inputs, and is scored without that noise."
    return remark


def _advice(step: float | None) -> str:
    if step is None:
        return ""
    return (
        " The recording is sampled so finely that a straight line leaves almost nothing to learn. "
        f"Under the system's data, try resample: {step:.4g}."
    )


def remarks(skills: Sequence[Skill], about: Iterable[Where]) -> list[str]:
    """What to say first about the results at these coordinates: nothing, unless some of their models are worse."""
    places = list(about)
    found = [s.remark for s in skills if s.worse and any(_concerns(s, where) for where in places)]
    if len(found) > MAX_REMARKS + 1:
        more = len(found) - MAX_REMARKS
        return [*found[:MAX_REMARKS], f"{more} more models predict worse than a plain baseline."]
    return found


def _concerns(skill: Skill, where: Where) -> bool:
    """A result over a whole sweep lacks the swept coordinates, and names its models joined by a plus."""
    name, given = str(skill.where["model"]), str(where.get("model", ""))
    same_point = all(where.get(key, value) == value for key, value in swept(skill.where).items())
    same_stage = (SNAPSHOT in skill.where) == (SNAPSHOT in where)
    return same_point and same_stage and name in (given, *given.split("+"))
