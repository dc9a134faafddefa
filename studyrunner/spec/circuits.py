"""The declarations of the analyses that find where in a model a computation lies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from studyrunner.spec.analysis import Analysis, AtSites, Metric
from studyrunner.spec.fields import Expression, Invalid, Texts, Whole, option
from studyrunner.spec.models import Model
from studyrunner.spec.ranges import NONNEGATIVE, SHARE
from studyrunner.spec.sites import matching
from studyrunner.spec.systems import System


class Patch(AtSites, name="patch"):
    """Which sites, heads and lags does its prediction need?"""

    implementation = "studyrunner.analyses.patch"
    presentation = "studyrunner.analyses.sections.patch"
    reading = (
        "One site at a time is replaced by its mean, or by its value on another trajectory. The effect is the share "
        "of the model's skill that is then lost: 0 if the model does without the site, 1 if it is left no better "
        "than guessing the mean, and more if it is misled. Two sites that carry the same thing can each show none."
    )
    declared = {
        "effect": Metric(
            "The share of the skill, or of `score`, that is lost with the site patched.",
            ("site",),
            False,
            label="effect",
        ),
        "error_ratio": Metric(
            "The mean squared error with the site patched, over the model's own.",
            ("site",),
            False,
            label="growth of the error",
            range=NONNEGATIVE,
        ),
        "effect_by_lag": Metric(
            "The effect on the last prediction of patching the site at one lag alone.",
            ("site", "lag"),
            False,
            label="effect at one lag",
        ),
        "top_head_effect": Metric(
            "The largest effect of one head, whichever that is in each seed.",
            label="largest effect of a head",
        ),
    }
    needs = {"sites"}
    windows = 1000

    sites: Texts | None = option(None, "Where to patch; `'*.head.*'` is every head. By default, everywhere.")
    replace: Literal["mean", "donor"] = option(
        "mean", "What is put in: the site's mean at each position, or its value on another trajectory."
    )
    lags: Whole = option(4, "How many of the newest steps are also patched one at a time.", ge=0, le=100_000)
    score: Expression | None = option(
        None,
        "A reduction that judges pred, where higher is better. By default the skill: 1 - mse / mse_mean_guess, for each feature and averaged.",
    )

    def domains(self, model: Model) -> dict[str, Sequence[Any]]:
        """The sites and lags that it patches."""
        sites = matching(self.sites or ["*"], model.all_sites)
        return super().domains(model) | {"site": sites, "lag": range(min(self.lags, model.context))}


class Attention(Analysis, name="attention"):
    """Which earlier positions does each attention head look at?"""

    implementation = "studyrunner.analyses.attention"
    presentation = "studyrunner.analyses.sections.attention"
    reading = (
        "A head's weights on the positions that it sees add up to 1. A weight shows where a head looks, and not "
        "that what it finds is used: the analysis patch shows that. A lag counts steps, or tokens or patches in a "
        "model that reads those."
    )
    declared = {
        "weight": Metric(
            "A head's mean weight on the position so many lags back.",
            ("layer", "head", "lag"),
            False,
            label="attention weight",
            range=SHARE,
        ),
        "top_weight": Metric(
            "The largest `weight` among a layer's heads, whichever has it in each seed.",
            ("layer", "lag"),
            label="largest weight of a head",
            range=SHARE,
        ),
        "even_weight": Metric(
            "The `weight` of a head that weighs all that it sees alike.",
            ("layer", "lag"),
            False,
            label="with even attention",
            range=SHARE,
        ),
    }
    windows = 1000

    def domains(self, model: Model) -> dict[str, Sequence[Any]]:
        """None, as its layers and lags are known only once the model has run."""
        return {}

    def objections(self, model: Model, system: System) -> Iterator[Invalid]:
        """The usual ones, and a model that gives no attention weights."""
        yield from super().objections(model, system)
        if not model.architecture.attends:
            yield Invalid(
                f"a model of type {model.architecture.type} gives no attention weights; patch works on any site"
            )
