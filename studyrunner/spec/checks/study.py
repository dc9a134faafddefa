"""Checks across a study: names, references, cycles, and whether each analysis fits its models."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from studyrunner.errors import Problem, StepError, suggest
from studyrunner.expr import FUNCTIONS, Expr, Node, Scope, Source, parse
from studyrunner.expr.parse import NAME
from studyrunner.spec.analysis import Analysis
from studyrunner.spec.checks.claims import check_claim
from studyrunner.spec.checks.hypotheses import Found, check_algorithm, check_equations, cycle_in
from studyrunner.spec.library import library
from studyrunner.spec.models import Model
from studyrunner.spec.reading.document import Keys
from studyrunner.spec.study import Study, Variant, predicted_names
from studyrunner.spec.systems import System, closure

MAX_RUNS = 20_000  # models times seeds
_HOMES = {
    "draw": "draws belong in parameters, dt, state, inputs and map; for noise in an ode, add diffusion",
    "delay": "it belongs in ode; elsewhere, prev looks back by whole steps",
    "shift": "it belongs in quantities, hypotheses and analyses",
    "reduction": "it reduces over samples, in an analysis or a claim; for a vector's entries use sum",
    "model": "it belongs in an analysis",
    "hypothesis": "it belongs in a hypothesis",
}


def check(study: Study) -> list[Problem]:
    """Parts that failed their own validation are missing from `study`, and references to them are let pass."""
    found = [
        *(item for name in study.columns for item in _system(study, name)),
        *(item for model in study.models for item in _model(study, model)),
        *_hypotheses(study),
        *_key_figure(study),
        *(item for analysis in study.analyses for item in _analysis(study, analysis)),
    ]
    for name, claim in study.claims.items():
        keys: Keys = ("claims", name, "value")
        found += _expression(keys, claim.value, {"pi"}, {"reduction", "metric"})
        found += [(keys, message) for message in check_claim(study, claim)]
    if (runs := len(study.models) * len(study.seeds)) > MAX_RUNS:
        found.append((("models",), f"this study would train {runs:,} models; the limit is {MAX_RUNS:,}"))
    return [study.document.problem(keys, message) for keys, message in dict.fromkeys(found)]


def _unknown(study: Study, section: str, kind: str, keys: Keys, name: str) -> Found:
    if name not in study.written(section):
        yield keys, f'unknown {kind} "{name}". {suggest(name, study.written(section))}'


def _key_figure(study: Study) -> Found:
    keys, chosen = ("report", "key_figure"), study.report.key_figure
    if not chosen or chosen in study.written("analyses"):
        return
    name, _, figure = chosen.rpartition(".")
    yield from _unknown(study, "analyses", "analysis", keys, name or chosen)
    spec = next((analysis.spec for analysis in study.analyses if analysis.name == name), None)
    plots = [f"plot{index + 1}" for index in range(len(getattr(spec, "plots", ())))]
    if spec and figure.startswith("plot") and figure not in plots:
        yield keys, f'unknown plot "{figure}". {suggest(figure, plots)}'


def _expression(keys: Keys, expr: Expr, names: Collection[str], kinds: Collection[str]) -> Found:
    for name in expr.names:
        if name not in names:
            yield keys, f'unknown name "{name}". {suggest(name, sorted(names))}'
    for node in expr.tree.walk():
        if node.kind == "metric" and "metric" not in kinds:
            yield keys, "only a claim can use a metric"
        if node.kind == "call" and (kind := FUNCTIONS[node.value].kind) not in ("pure", *kinds):
            yield keys, f"{node.value} cannot be used here: {_HOMES[kind]}"
        if message := _constant_fault(node):
            yield keys, message
            return


def _constant_fault(node: Node) -> str | None:
    """Faults that show without any data: a power that overflows, or a range written backwards."""
    ranged = node.kind == "call" and node.value in ("uniform", "loguniform")
    if not ranged and (node.kind, node.value) != ("operator", "^"):
        return None
    if any(
        part.kind not in ("number", "operator") and part.value != "pi" for a in node.args for part in a.walk()
    ):
        return None
    scope = Scope(Source())
    try:
        if not ranged:
            return (
                None
                if (abs(scope(Expr("", node))) < float("inf")).all()
                else "this power is not a finite number"
            )
        low, high = (scope(Expr("", arg)) for arg in node.args)
        return (
            f"{node.value} takes the lower bound first"
            if low.shape == high.shape and (low > high).any()
            else None
        )
    except StepError as error:
        return error.message


def _cycle(definitions: Mapping[str, Expr]) -> list[str]:
    return cycle_in({name: expr.names for name, expr in definitions.items()})


def _local_cycle(keys: Keys, definitions: Mapping[str, Expr]) -> Found:
    if cycle := _cycle(definitions):
        hint = ". A local name hides the system's, so give it another" if len(cycle) == 2 else ""
        yield keys, f"a cycle: {' -> '.join(cycle)}{hint}"


def names_of(study: Study, name: str) -> set[str]:
    system = study.systems[name]
    return {*system.definitions(), *system.state, *study.columns[name], "pi", "t", "step", "obs"} - {"#"}


def _system(study: Study, name: str) -> Found:
    system, prefix = study.systems[name], ("systems", name)
    homes: dict[str, str] = {}
    for section in ("parameters", "state", "inputs", "solution", "quantities"):
        for key in getattr(system, section):
            if homes.setdefault(key, section) != section:
                yield (*prefix, section, key), f"is already defined under {homes[key]}"
    constants, everything = {*system.constants(), "pi"}, names_of(study, name)
    for keys, expr in system.expressions():
        section = "parameters" if keys[0] == "dt" or "parameters" in keys[2:3] else str(keys[0])
        kinds = {"draw"} if section in ("parameters", "state", "inputs", "map") and not system.data else set()
        kinds |= {"delay"} if section == "ode" else set()
        kinds |= {"shift"} if section in ("quantities", "observe", "tokens", "predict") else set()
        yield from _expression((*prefix, *keys), expr, everything, kinds)
        if section == "parameters" and (varying := sorted((set(expr.names) & everything) - constants)):
            yield (*prefix, *keys), f"{varying[0]} changes along a trajectory, so move this to quantities"
        if section == "burn_in" and (varying := sorted((set(expr.names) & everything) - constants)):
            yield (*prefix, *keys), f"{varying[0]} changes along a trajectory, so it cannot set burn_in"
    observed = parse(f"[{', '.join(expr.text for expr in system.observed)}]")
    for split in ("", *system.splits):
        if cycle := _cycle(system.definitions(split) | system.state | {"obs": observed}):
            first = next((key for key in cycle if key in homes), "dt")
            yield (*prefix, homes.get(first, "dt"), first), f"a cycle: {' -> '.join(cycle)}"
            return
    yield from _dynamics(system, prefix)
    yield from _delays(system, prefix)


def _dynamics(system: System, prefix: Keys) -> Found:
    if system.linear and (
        used := sorted(closure([system.linear], system.definitions()) & {"t", *system.state})
    ):
        yield (
            (*prefix, "linear"),
            f"depends on {used[0]}, so the system is not linear with a constant matrix. Use ode",
        )
    for name, expr in system.inputs.items():
        if used := sorted(closure([expr], system.definitions()) & {"obs", *system.state}):
            yield (
                (*prefix, "inputs", name),
                f"an input cannot depend on {used[0]}; add feedback in quantities",
            )


def _delays(system: System, prefix: Keys) -> Found:
    for name, rule in system.ode.items():
        for node in rule.tree.walk():
            if (node.kind, node.value) != ("call", "delay"):
                continue
            value, delay = (closure([Expr("", part)], system.quantities) for part in node.args)
            if held := sorted(value & {"step", *system.inputs}):
                yield (
                    (*prefix, "ode", name),
                    f"a delayed value cannot hold {held[0]}: only the state has a past",
                )
            if varying := sorted(delay & {"t", "step", *system.inputs, *system.state}):
                yield (
                    (*prefix, "ode", name),
                    f"{varying[0]} changes along a trajectory, so it cannot set a delay",
                )


def _model(study: Study, variant: Variant[Model]) -> Found:
    model, prefix = variant.spec, ("models", variant.name)
    if not model.system:
        if len(study.systems) > 1:
            yield prefix, f"needs a system. {suggest('', study.systems)}"
        return
    yield from _unknown(study, "systems", "system", (*prefix, "system"), model.system)
    if system := study.systems.get(model.system):
        if "train" not in system.splits:
            yield ("systems", model.system, "splits"), "needs a split called train, for its models"
        if system.tokens and model.architecture.forecast():
            yield (*prefix, "architecture"), "a forecaster needs a system with observe, not tokens"
        yield from _context_fits((*prefix, "context"), model, system)


def _context_fits(keys: Keys, model: Model, system: System) -> Found:
    if system.steps and model.context > (most := system.steps - model.steps_after(system)):
        yield keys, f"a context of {model.context} is longer than the {most} that {system.steps} steps allow"


def _hypotheses(study: Study) -> Found:
    for variant in study.hypotheses:
        if variant.spec.from_library:
            continue
        prefix = ("hypotheses", variant.name)
        if variant.spec.system:
            yield from _unknown(study, "systems", "system", (*prefix, "system"), variant.spec.system)
        found = list(check_algorithm(variant.spec))
        for system in {model.spec.system for model in study.models} & study.columns.keys():
            if variant.spec.system in ("", system):
                names = names_of(study, system) | {*variant.spec.local, *variant.spec.fit}
                for keys, expr in variant.spec.expressions():
                    found += _expression(keys, expr, names, {"shift", "hypothesis"})
                found += check_equations(variant.spec, study.systems[system])
        yield from (((*prefix, *keys), message) for keys, message in found)


def _named_hypothesis(study: Study, analysis: Analysis, keys: Keys, name: str, every_model: bool) -> Found:
    """One from the library must apply to some model of the analysis, or to `every_model`."""
    if name in study.written("hypotheses"):
        return
    if name not in library():
        yield (
            keys,
            f'unknown hypothesis "{name}". {suggest(name, [*study.written("hypotheses"), *library()])}',
        )
        return
    models = [model for model in study.models_of(analysis) if model.spec.system in study.systems]
    obstacles = [
        f'the library\'s {name} does not apply to the model "{model.name}": {obstacle}'
        for model in models
        if (obstacle := library()[name].obstacle(model.spec, study.systems[model.spec.system]))
    ]
    if obstacles and (every_model or len(obstacles) == len(models)):
        yield keys, obstacles[0]


def _analysis(study: Study, variant: Variant[Analysis]) -> Found:
    analysis, prefix = variant.spec, ("analyses", variant.name)
    if not re.fullmatch(NAME, variant.name):
        yield prefix, "claims refer to an analysis by name, so it has only letters, digits and _"
    if analysis.system and analysis.system not in study.columns:
        yield from _unknown(study, "systems", "system", (*prefix, "system"), analysis.system)
        return
    for name in analysis.models or ():
        yield from _unknown(study, "models", "model", (*prefix, "models"), name)
    for name in analysis.hypotheses or ():
        yield from _named_hypothesis(study, analysis, (*prefix, "hypotheses"), name, every_model=False)
    for name in sorted(predicted_names(analysis)):
        yield from _named_hypothesis(study, analysis, prefix, name, every_model=True)
    for hypothesis in study.hypotheses:
        usable = any(getattr(hypothesis.spec, part) for part in analysis.parts())
        if hypothesis.name in (analysis.hypotheses or ()) and analysis.parts() and not usable:
            yield (*prefix, "hypotheses"), f'"{hypothesis.name}" has no {" or ".join(analysis.parts())}'
        if hypothesis.name in predicted_names(analysis) and (
            hypothesis.coordinates or not hypothesis.spec.predicts
        ):
            yield prefix, f'predicted("{hypothesis.name}") needs a hypothesis with predicts and no sweep'
    yield from _local_cycle((*prefix, "define"), analysis.define)
    scored: set[str] = set()
    for model in study.models_of(analysis):
        if model.spec.system in study.columns:
            yield from _fits(study, variant, model, scored)
    if any(metric.per == "sweep" for metric in analysis.metric_table().values()):
        for name, models in study.groups_of(analysis).items():
            if len({tuple(h.label for h in study.hypotheses_of(analysis, m.spec)) for m in models}) > 1:
                yield (
                    prefix,
                    f'the models of "{name}" are compared as one sweep, so they need the same hypotheses',
                )
    if len(scored) > 1 and any(metric.per == "contender" for metric in analysis.metric_table().values()):
        yield (
            prefix,
            "its hypotheses would have a result on each system. List one system's models under models:",
        )
    for system in scored:
        names = names_of(study, system) | analysis.define.keys() | {"pred"}
        for keys, expr in analysis.expressions():
            yield from _expression((*prefix, *keys), expr, names, {"shift", "reduction", "model"})


def _fits(study: Study, variant: Variant[Analysis], model: Variant[Model], scored: set[str]) -> Found:
    analysis, prefix = variant.spec, ("analyses", variant.name)
    own = study.systems[model.spec.system]
    for name in analysis.split_names():
        system, split = study.split(name, analysis, model.spec)
        if system not in study.columns or split not in study.systems[system].splits:
            known = [
                *own.splits,
                *(f"{s}.{part}" for s, spec in study.systems.items() for part in spec.splits),
            ]
            yield (*prefix, "split"), f'unknown split "{name}". {suggest(name, known)}'
            continue
        scored.add(system)
        if system != model.spec.system:
            yield from _context_fits((*prefix, "split"), model.spec, study.systems[system])
        for objection in analysis.objections(model.spec, study.systems[system]):
            way_out = "" if objection.keys else ". List the other models under models:"
            yield (*prefix, *objection.keys), f'{objection}{way_out} (model "{model.name}")'
    hypotheses = study.hypotheses_of(analysis, model.spec)
    all_valid = {h.name for h in study.hypotheses} >= set(study.written("hypotheses"))
    if "hypothesis" in analysis.requirements() and not hypotheses and all_valid:
        yield prefix, f"needs a hypothesis with {' or '.join(analysis.parts())}"
    own_names = {"model", "hypothesis", *(c for m in analysis.metric_table().values() for c in m.coordinates)}
    for names in (
        [*variant.coordinates, *model.coordinates, *h] for h in [{}, *(h.coordinates for h in hypotheses)]
    ):
        for name in {name for name in names if names.count(name) > 1 or name in own_names}:
            yield prefix, f'two coordinates of its results would be called "{name}". Sweep under another name'
