"""Checks that a model fits its system."""

from __future__ import annotations

from studyrunner.errors import suggest
from studyrunner.spec.checks.expressions import (
    Found,
    check_reference,
)
from studyrunner.spec.models import Model
from studyrunner.spec.reading.document import Keys
from studyrunner.spec.study import Study
from studyrunner.spec.systems import WHOLE_OBSERVATION, System
from studyrunner.spec.variants import Variant


def check_model(study: Study, variant: Variant[Model]) -> Found:
    """Every fault between a model and its system."""
    model, prefix = variant.spec, ("models", variant.name)
    if not model.system:
        if len(study.systems) > 1:
            yield prefix, f"needs a system. {suggest('', study.systems)}"
        return
    yield from check_reference(study, "systems", "system", (*prefix, "system"), model.system)
    if system := study.systems.get(model.system):
        if "train" not in system.splits:
            yield ("systems", model.system, "splits"), "needs a split called train, for its models"
        if system.predict and model.architecture.forecast():
            yield (*prefix, "architecture"), f"a forecaster needs {WHOLE_OBSERVATION}"
        if system.symbols:
            yield from _suits_symbols(prefix, model)
        yield from check_context((*prefix, "context"), model, system)


def _suits_symbols(prefix: Keys, model: Model) -> Found:
    if model.architecture.forecast():
        yield (*prefix, "architecture"), "a forecaster predicts numbers, not symbols"
    if model.bins:
        yield (*prefix, "bins"), "symbols are discrete already, so remove bins"
    if model.normalise != "none":
        yield (*prefix, "normalise"), "symbols are one-hot and are not normalised; write normalise: none"


def check_context(keys: Keys, model: Model, system: System) -> Found:
    """That the system's trajectories are long enough for the model's context and what it predicts."""
    if system.steps and model.context > (most := system.steps - model.steps_after(system)):
        yield keys, f"a context of {model.context} is longer than the {most} that {system.steps} steps allow"
