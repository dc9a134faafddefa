"""The declarations of the built-in analyses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, StrictBool, model_validator

import studyrunner.spec.circuits  # noqa: F401  (registers patch and attention)
import studyrunner.spec.verdict  # noqa: F401  (registers it with the others)
from studyrunner.errors import suggest
from studyrunner.expr import Expr, parse
from studyrunner.spec.analysis import Analysis, AtSites, Measuring, Metric
from studyrunner.spec.fields import (
    Expression,
    Expressions,
    Invalid,
    Number,
    Text,
    Texts,
    Whole,
    one_or_more,
    option,
)
from studyrunner.spec.models import Model
from studyrunner.spec.ranges import CORRELATION, COUNT, NONNEGATIVE, R2, SHARE, YES_OR_NO, Range
from studyrunner.spec.sites import matching_or_joined
from studyrunner.spec.systems import System

_SPLIT, _TARGET, _LAG, _HYPOTHESIS = ("split",), ("target",), ("lag",), ("hypothesis",)


class Accuracy(Analysis, name="accuracy"):
    """How well does it predict, also by position and out of distribution?"""

    implementation = "studyrunner.analyses.accuracy"
    presentation = "studyrunner.analyses.sections.accuracy"
    reading = (
        "Errors are mean squares in the system's own units, so lower is better. A model has learned "
        "something only where it beats guessing the mean, repeating the last observation and a linear filter."
    )
    declared = {
        "mse": Metric(
            "The mean squared error of the next observation.",
            _SPLIT,
            label="mean squared error",
            range=NONNEGATIVE,
        ),
        "mse_median": Metric(
            "The median over samples.", _SPLIT, label="median squared error", range=NONNEGATIVE
        ),
        "mse_last": Metric(
            "The error at the last position of the context.",
            _SPLIT,
            label="error at the last position",
            range=NONNEGATIVE,
        ),
        "mse_noisy": Metric(
            "The error with the training noise added to the inputs.",
            _SPLIT,
            label="error on noisy inputs",
            range=NONNEGATIVE,
        ),
        "log_loss": Metric(
            "With `symbols`: the mean of -log of the probability given to the next symbol, in nats.",
            _SPLIT,
            label="log loss",
            range=NONNEGATIVE,
        ),
        "log_loss_frequencies": Metric(
            "That of always giving the symbols' frequencies in `train`.",
            _SPLIT,
            False,
            label="log loss of the frequencies",
            range=NONNEGATIVE,
        ),
        "mse_mean_guess": Metric(
            "The error of always giving the training mean.",
            _SPLIT,
            False,
            label="error of guessing the mean",
            range=NONNEGATIVE,
        ),
        "mse_persistence": Metric(
            "The error of repeating the last observation.",
            _SPLIT,
            False,
            label="error of repeating the last",
            range=NONNEGATIVE,
        ),
        "mse_linear": Metric(
            "The error of the best fixed linear filter of the same window, fitted on `train`.",
            _SPLIT,
            False,
            label="error of the linear filter",
            range=NONNEGATIVE,
        ),
    }

    split: Texts = option(["test"], "The splits to score on; system.split for another system's.")  # type: ignore[assignment]

    def split_names(self) -> Sequence[str]:
        """Every split that it lists."""
        return self.split


class Probing(AtSites):
    """An analysis that fits probes at each site."""

    sites: Texts | None = option(
        None,
        "Where to read; `'*.attn'` is that site in every layer. By default, everywhere but single heads.",
    )
    protocol: Literal["held_out", "published"] = option(
        "held_out",
        "`held_out` fits, chooses and scores on separate trajectories. `published` scores in sample, as the papers do.",
    )
    ridge: Number = option(
        1, "With the published protocol: the ridge strength, or 0 for least squares.", ge=0
    )


def _unobserved(system: System) -> list[str]:
    """The drawn parameters and the states that a model is not shown."""
    drawn = [name for split in ("", *system.splits) for name, e in system.constants(split).items() if e.draws]
    shown = {expr.text for expr in system.observed}
    return [name for name in dict.fromkeys([*drawn, *system.state, *system.solution]) if name not in shown]


_SiteGroups: TypeAlias = Annotated[
    list[Text | Annotated[list[Text], Field(min_length=1)]], one_or_more(str | list[str]), Field(min_length=1)
]


class Probe(Probing, name="probe"):
    """Can these quantities be read from its hidden states?"""

    implementation = "studyrunner.analyses.probe"
    presentation = "studyrunner.analyses.sections.probe"
    reading = (
        "R² is 1 when a target can be read exactly and about 0 when it cannot. It shows that training put "
        "the target there only if it beats the untrained network and the raw inputs; shuffled targets "
        "should score 0. What can be read is not thereby used."
    )
    declared = {
        "r2": Metric(
            "The probe's R², averaged over positions and entries.",
            ("target", "site"),
            False,
            label="R²",
            range=R2,
        ),
        "best_r2": Metric("R² at the best site.", _TARGET, label="R² at the best site", range=R2),
        "best_r2_untrained": Metric(
            "The same in an untrained network.", _TARGET, False, label="R², untrained network", range=R2
        ),
        "best_r2_inputs": Metric(
            "The same from the raw inputs.", _TARGET, False, label="R², raw inputs", range=R2
        ),
        "best_r2_shuffled": Metric(
            "The same with targets shuffled between windows.",
            _TARGET,
            False,
            label="R², shuffled targets",
            range=R2,
        ),
        "context_correlation": Metric(
            "The correlation of 1 - R² with the model's error along the context.",
            _TARGET,
            False,
            label="correlation with the error",
            range=CORRELATION,
        ),
    }
    needs = {"sites"}

    sites: _SiteGroups | None = option(  # type: ignore[assignment]
        None,
        "Where to read; `'*.attn'` is that site in every layer, and an inner list `[a, b]` is those sites joined, named `a+b`. By default, everywhere but single heads.",
    )
    targets: Expressions | None = option(None, "What to read. By default, the hypotheses' intermediates.")
    unobserved: StrictBool = option(
        False, "Read every drawn parameter and unobserved state, beside any `targets`."
    )
    degree: Whole = option(
        1, "Above 1, read the best polynomial of the target up to this degree, by CCA.", ge=1, le=5
    )

    def requirements(self) -> set[str]:
        """Without targets, it needs a hypothesis."""
        return super().requirements() | ({"hypothesis"} if self.parts() else set())

    def parts(self) -> tuple[str, ...]:
        """The intermediates, unless it has targets of its own."""
        return () if self.targets or self.unobserved else ("intermediates",)

    def targets_in(self, system: System) -> list[Expr]:
        """What it reads in a model of this system; nothing, if it reads the hypotheses' intermediates."""
        hidden = map(parse, _unobserved(system)) if self.unobserved else ()
        return list(dict.fromkeys([*(self.targets or ()), *hidden]))

    def objections(self, model: Model, system: System) -> Iterator[Invalid]:
        """Also that nothing is unobserved, if that is all it would read."""
        yield from super().objections(model, system)
        if self.unobserved and not self.targets_in(system):
            yield Invalid("this system has no drawn parameter and no unobserved state", "unobserved")

    def domains(self, model: Model) -> dict[str, Sequence[Any]]:
        """Also the sites and targets that it lists."""
        known = super().domains(model)
        if self.sites:
            known["site"] = matching_or_joined(self.sites, model.architecture.site_names())
        if self.targets and not self.unobserved:
            known["target"] = [target.text for target in self.targets]
        return known


class Criteria(Probing, name="criteria"):
    """Which hypothesis do the four criteria favour, over a sweep of models?"""

    implementation = "studyrunner.analyses.criteria.analysis"
    presentation = "studyrunner.analyses.sections.criteria"
    reading = (
        "A hypothesis is favoured if its intermediates are (1) encoded, (2) better encoded in better models, "
        "(3) able to explain a hidden state and (4) enough to stand in for it. Read each row against its "
        "control: a larger intermediate explains more by size alone, and many sites can be replaced by their mean."
    )
    declared = {
        "encoding": Metric(
            "The best model's mean R² for the intermediates, at its best site.",
            _HYPOTHESIS,
            per="sweep",
            label="encoding (R²)",
            range=R2,
        ),
        "encoding_control": Metric(
            "The same over untrained networks.",
            _HYPOTHESIS,
            per="sweep",
            label="encoding, untrained networks",
            range=R2,
        ),
        "correlation": Metric(
            "The correlation of encoding with -log MSE across the sweep.",
            _HYPOTHESIS,
            per="sweep",
            label="correlation with -log MSE",
            range=CORRELATION,
        ),
        "explained": Metric(
            "The best model's share of a site's variance that the intermediates explain.",
            _HYPOTHESIS,
            per="sweep",
            label="variance explained",
            range=R2,
        ),
        "explained_control": Metric(
            "The same from as many random functions of the parameters.",
            _HYPOTHESIS,
            per="sweep",
            label="variance explained by random functions",
            range=R2,
        ),
        "intervention": Metric(
            "The share of models that beat guessing the mean, with that site replaced.",
            _HYPOTHESIS,
            per="sweep",
            label="share of models that survive replacement",
            range=SHARE,
        ),
        "intervention_control": Metric(
            "The same with only the site's mean put in.",
            _HYPOTHESIS,
            per="sweep",
            label="share that survive the site's mean",
            range=SHARE,
        ),
        "intervention_mse": Metric(
            "The error after that replacement, in the best explained model.",
            _HYPOTHESIS,
            per="sweep",
            label="error with the site replaced",
            range=NONNEGATIVE,
        ),
        "intervention_mse_control": Metric(
            "The same with only the site's mean put in.",
            _HYPOTHESIS,
            per="sweep",
            label="error with the site's mean",
            range=NONNEGATIVE,
        ),
        "explained_combined": Metric(
            "`explained`, for all hypotheses together.",
            per="sweep",
            label="variance explained together",
            range=R2,
        ),
        "byproduct_encoding": Metric(
            "`encoding` in states made from `source` alone.",
            ("source", "hypothesis"),
            False,
            "sweep",
            label="encoding as a by-product",
            range=R2,
        ),
        "byproduct_explained": Metric(
            "`explained` in states made from `source` alone.",
            ("source", "hypothesis"),
            False,
            "sweep",
            label="variance explained as a by-product",
            range=R2,
        ),
        "model_mse": Metric(
            "One model's error, over the second half of the context.",
            (),
            False,
            label="the model's error",
            range=NONNEGATIVE,
        ),
        "model_encoding": Metric(
            "One model's `encoding`.", _HYPOTHESIS, False, label="encoding (R²)", range=R2
        ),
        "model_encoding_trend": Metric(
            "Its encoding in the last quarter of the context, less that in the second.",
            _HYPOTHESIS,
            False,
            label="rise in encoding along the context",
        ),
        "model_explained": Metric(
            "One model's `explained`.", _HYPOTHESIS, False, label="variance explained", range=R2
        ),
        "model_explained_combined": Metric(
            "One model's `explained_combined`.", (), False, label="variance explained together", range=R2
        ),
        "model_intervention_mse": Metric(
            "One model's error with its site replaced.",
            _HYPOTHESIS,
            False,
            label="error with the site replaced",
            range=NONNEGATIVE,
        ),
        "model_intervention_mse_control": Metric(
            "One model's error with the site's mean put in.",
            _HYPOTHESIS,
            False,
            label="error with the site's mean",
            range=NONNEGATIVE,
        ),
    }
    takes = ("intermediates",)
    needs = {"sites", "hypothesis"}

    published: dict[Literal["encoding", "correlation", "explained", "intervention"], dict[str, Number]] = (
        option({}, "A paper's values by criterion and hypothesis, to show beside these.")
    )


class Intervene(Measuring, name="intervene"):
    """With other parameters written into it, does it predict that other world?"""

    implementation = "studyrunner.analyses.intervene"
    presentation = "studyrunner.analyses.sections.intervene"
    reading = (
        "Every error is against the other world's next step. The edit worked if mse is well below both the "
        "unedited model's and the control's, which makes the same edit with the parameters unchanged."
    )
    declared = {
        "mse": Metric(
            "The edited model's error against the other world.",
            _HYPOTHESIS,
            label="error after the edit",
            range=NONNEGATIVE,
        ),
        "mse_unedited": Metric(
            "The unedited model's.", _HYPOTHESIS, False, label="error without the edit", range=NONNEGATIVE
        ),
        "mse_control": Metric(
            "That of the same edit with the original parameters.",
            _HYPOTHESIS,
            False,
            label="error of the control edit",
            range=NONNEGATIVE,
        ),
        "mse_mean_guess": Metric(
            "That of always giving the training mean.",
            _HYPOTHESIS,
            False,
            label="error of guessing the mean",
            range=NONNEGATIVE,
        ),
    }
    takes = ("intermediates",)
    needs = {"sites", "hypothesis", "simulator"}

    set: dict[str, Expression] = option(
        ..., "New values of parameters or dt. Names on the right are the originals.", min_length=1
    )
    site: Text | None = option(
        None, "Where to write. By default, the site that the intermediates explain best."
    )

    def objections(self, model: Model, system: System) -> Iterator[Invalid]:
        """Also any name under `set` that is not a parameter."""
        yield from super().objections(model, system)
        for name in self.set.keys() - system.constants().keys():
            yield Invalid(f'unknown parameter "{name}". {suggest(name, system.constants())}', "set", name)


class LinearMap(Analysis, name="linear_map"):
    """Which exact linear map does it apply to each input?"""

    implementation = "studyrunner.analyses.linear_map"
    presentation = "studyrunner.analyses.sections.linear_map"
    reading = (
        "With its gates, norms and attention frozen, the model is exactly a matrix for each past input, plus "
        "a positional and a bias term. That split is one of many and varies with the seed; the true Jacobian, "
        "beside it, is what the prediction really does when an input moves. Lag 0 is the newest input."
    )
    declared = {
        "reconstruction_error": Metric(
            "The relative error of the output rebuilt from the map.",
            (),
            False,
            label="reconstruction error",
            range=NONNEGATIVE,
        ),
        "isotropic": Metric(
            "The mean of trace / size: how much that input is scaled.", _LAG, label="weight in the linear map"
        ),
        "jacobian_isotropic": Metric("The same for the true Jacobian.", _LAG, label="weight in the Jacobian"),
        "rotation_score": Metric(
            "The median share of the non-isotropic part that is rotation.",
            _LAG,
            label="share of rotation",
            range=SHARE,
        ),
        "positional_share": Metric(
            "The median size of the positional term, relative to the prediction.",
            label="size of the positional term",
            range=NONNEGATIVE,
        ),
        "bias_share": Metric("The same for the bias term.", label="size of the bias term", range=NONNEGATIVE),
        "distance": Metric(
            "The median relative distance from a hypothesis's map.",
            _HYPOTHESIS,
            label="distance of the linear map",
            range=NONNEGATIVE,
        ),
        "jacobian_distance": Metric(
            "The same for the true Jacobian.",
            _HYPOTHESIS,
            label="distance of the Jacobian",
            range=NONNEGATIVE,
        ),
    }
    takes = ("linear_map",)
    needs = {"frozen", "gradient", "vectors", "last"}
    windows = 900


class Measure(Measuring, name="measure"):
    """Anything: define values, reduce them to metrics, draw plots."""

    implementation = "studyrunner.analyses.measure"
    reading = (
        "Each metric is its expression over held-out samples, where pred is the model's next observation."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.metrics and not self.plots:
            raise Invalid("needs metrics or plots")
        return self


class Rollout(Analysis, name="rollout"):
    """How does error grow when it feeds on itself, beside the hypotheses?"""

    implementation = "studyrunner.analyses.rollout"
    presentation = "studyrunner.analyses.sections.rollout"
    reading = (
        "Models and hypotheses start from the same true observations and then see only their own predictions. "
        "The error is the median distance from the true trajectory; one that diverges counts as a large error."
    )
    declared = {
        "final_error": Metric(
            "The median distance from the truth at the last step.",
            per="contender",
            label="error at the last step",
            range=NONNEGATIVE,
        ),
        "valid_steps": Metric(
            "The median number of steps before the distance from the truth passes `tolerance`.",
            per="contender",
            label="steps within the tolerance",
            range=NONNEGATIVE,
        ),
        "diverged": Metric(
            "The share of rollouts that left all bounds.",
            (),
            False,
            "contender",
            label="share that diverged",
            range=SHARE,
        ),
    }
    takes = ("predicts",)
    needs = {"vectors", "last"}
    windows = 200

    steps: Whole | None = option(
        None, "Steps to roll out. By default up to 40, as the data allows.", ge=1, le=100_000
    )
    history: Whole | None = option(
        None, "True steps before the start. By default the longest context, as the data allows.", ge=1
    )
    tolerance: Number | None = option(
        None,
        "The distance that ends `valid_steps`, in your units. By default 0.4 of the data's spread.",
        gt=0,
    )
    example: Expression | None = option(
        None, "The example starts where this is largest along its trajectory."
    )

    def settled(self, models: Sequence[Model], length: int | None) -> Self:
        """With `history` and `steps` as long as the contexts and the trajectories allow."""
        history = self.history or max(2, *(model.context for model in models))
        steps = self.steps or 20
        if length and not self.steps:
            # Half of a trajectory goes to the rollout, unless a model needs its whole context first.
            shortens = not any(model.needs_whole_context for model in models)
            steps = min(40, max(length - history, length // 2 if shortens else 1))
        if length and not self.history:
            history = max(1, min(history, length - steps))
        return self.model_copy(update={"history": history, "steps": steps})

    def objections(self, model: Model, system: System) -> Iterator[Invalid]:
        """Also that the trajectories, or the history, are too short."""
        yield from super().objections(model, system)
        assert self.steps and self.history
        if system.steps and self.history + self.steps > system.steps:
            yield Invalid(
                f"history and steps need {self.history + self.steps} points, but a trajectory has {system.steps}",
                "steps",
            )
        elif model.needs_whole_context and self.history < model.context:
            yield Invalid(
                f"it predicts only from {model.context} steps, but the history has {self.history}", "steps"
            )


class Subspace(Analysis, name="subspace"):
    """Which principal components carry the variance, the probe and the behaviour?"""

    implementation = "studyrunner.analyses.subspace"
    presentation = "studyrunner.analyses.sections.subspace"
    reading = (
        "Components are ordered by variance, and each curve keeps the first k. Where the probe rises before "
        "the score does, the target can be read from directions that do not yet produce the behaviour."
    )
    declared = {
        "variance": Metric(
            "The share of variance in the first k components.",
            ("k",),
            False,
            label="share of variance",
            range=SHARE,
        ),
        "r2": Metric("The R² of a probe on them.", ("k",), False, label="probe's R²", range=R2),
        "score": Metric("The score when the site is cut down to them.", ("k",), False),
    }
    needs = {"sites"}

    site: Text | None = option(None, "The site. By default, the last.")
    target: Expression | None = option(
        None, "What the probe reads. By default, the hypotheses' intermediates."
    )
    score: Expression | None = option(
        None, "A reduction that judges pred. By default, the R² of the next observation."
    )
    components: Whole = option(32, "The most components to go through.", ge=1, le=1024)

    def requirements(self) -> set[str]:
        """Without a target, it needs a hypothesis."""
        return super().requirements() | (set() if self.target else {"hypothesis"})

    def parts(self) -> tuple[str, ...]:
        """The intermediates, unless it has a target of its own."""
        return () if self.target else ("intermediates",)


class Discover(Analysis, name="discover"):
    """Which short formula does it follow?"""

    implementation = "studyrunner.analyses.discover.analysis"
    presentation = "studyrunner.analyses.sections.discover"
    reading = (
        "The formula is fitted to the model's own predictions, not to the truth, by a sparse regression that "
        "outliers do not sway. Trust a term that is selected for every seed, with a steady coefficient."
    )
    declared = {
        "coefficient": Metric("A term's coefficient; 0 where it is not selected.", ("output", "term"), False),
        "selected": Metric(
            "The share of seeds that select the term.",
            ("output", "term"),
            False,
            label="share of seeds that select it",
            range=YES_OR_NO,
        ),
        "r2": Metric("The formula's R² on held-out trajectories.", label="held-out R²", range=R2),
        "median_error": Metric(
            "Its median absolute error, relative to the target's median absolute deviation.",
            label="median relative error",
            range=NONNEGATIVE,
        ),
        "response_error": Metric(
            "How much of the model's response to a small change of its inputs the formula misses.",
            label="response error",
            range=NONNEGATIVE,
        ),
        "terms": Metric("How many terms it has.", label="number of terms", range=COUNT),
    }

    target: Expression = option(parse("pred"), "What to explain.")
    terms: Expressions | None = option(
        None,
        "The candidates. A vector as long as the target gives each output its own entry. By default: 1, the last two observations, the newest one's products with itself and with the drawn parameters, and the terms of the system's own equations that the observations and parameters give.",
    )
    most: Whole = option(6, "The most terms in one output's formula.", ge=1, le=20)
    gain: Number = option(1.5, "Each term must cut the median error by this factor.", gt=1)

    def domains(self, model: Model) -> dict[str, Sequence[Any]]:
        """None: only a run can tell its terms."""
        return {}


class InductiveBias(Analysis, name="inductive_bias"):
    """Fine-tuned on new tasks, does it generalise along the true state? (Vafa et al. 2025)"""

    implementation = "studyrunner.analyses.inductive_bias"
    presentation = "studyrunner.analyses.sections.inductive_bias"
    reading = (
        "A model that has the system's state as its world model treats inputs in one state alike (R-IB near 1) "
        "and tells different states apart (D-IB near 1). Read the two together, as a constant answer has an R-IB "
        "of 1, and beside the untrained network."
    )
    declared = {
        "r_ib": Metric("1 - 2 P(predictions differ | same state).", label="R-IB", range=CORRELATION),
        "d_ib": Metric("2 P(predictions differ | different states).", label="D-IB", range=Range(0, 2)),
        "r_ib_untrained": Metric(
            "R-IB of an untrained network.", (), False, label="R-IB, untrained network", range=CORRELATION
        ),
        "d_ib_untrained": Metric(
            "D-IB of an untrained network.", (), False, label="D-IB, untrained network", range=Range(0, 2)
        ),
    }
    needs = {"sites", "last"}
    windows = 1200
    bootstraps = False

    state: Expressions | None = option(None, "The true state. By default, the system's.")
    bins: Whole = option(2, "Quantile bins for each of its entries.", ge=2, le=100)
    tasks: Whole = option(10, "Random yes-or-no functions of the binned state.", ge=1, le=10_000)
    examples: Whole = option(100, "Training windows for each task.", ge=2)
    steps: Whole = option(60, "Fine-tuning steps for each task.", ge=1)
    lr: Number = option(3e-3, "The fine-tuning's learning rate, for AdamW.", gt=0)
