"""From the store's items to a report's records."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from studyrunner.engine.graph import Graph
from studyrunner.engine.schedule import Execution
from studyrunner.errors import InputError, Place, Problem
from studyrunner.grouping import grouped
from studyrunner.report import describe
from studyrunner.results.claims import cited_places, judge
from studyrunner.results.findings import Findings
from studyrunner.results.records import (
    FORMAT,
    Document,
    Report,
    Results,
    RunRecord,
    Section,
    Skill,
    Summary,
    Where,
)
from studyrunner.results.runs import Runs
from studyrunner.results.skills import remarks, skill_of
from studyrunner.spec.files import File
from studyrunner.spec.study import Study


def user_templates(files: Iterable[File | Path]) -> dict[str, str]:
    templates = {}
    for path in (file.path if isinstance(file, File) else file for file in files):
        # A study from someone else must not be able to copy any file of the user's into its report.
        if path.suffix not in (".j2", ".jinja", ".jinja2", ".html", ".md"):
            raise InputError(Problem("a template's name ends in .html.j2 or .md.j2", Place(str(path))))
        try:
            templates[path.name] = path.read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(
                Problem(f"cannot be read: {getattr(error, 'strerror', error)}", Place(str(path)))
            ) from None
    return templates


def _skills(graph: Graph, execution: Execution) -> list[Skill]:
    """Of each model, from those of its seeds that were trained and scored."""
    runs = [
        graph.baselines[trained].as_run(Findings.model_validate(meta))
        for trained, meta in execution.stored(graph.baselines).items()
    ]
    found = [skill_of(seeds[0].model, Runs(seeds).metrics) for seeds in grouped(runs, lambda run: run.label)]
    return [skill for skill in found if skill]


def _results(study: Study, summaries: list[Summary], skills: list[Skill]) -> Results:
    metrics = [metric for summary in summaries for metric in summary.metrics]
    claims = [judge(name, claim, metrics) for name, claim in study.claims.items()]
    for result, claim in zip(claims, study.claims.values(), strict=True):
        result.remark = " ".join(remarks(skills, cited_places(claim, metrics)))
    verdicts = [verdict for summary in summaries for verdict in summary.verdicts]
    for verdict in verdicts:
        verdict.sentence = " ".join([*remarks(skills, [verdict.where]), verdict.sentence])
    return Results(
        format=FORMAT,
        study=study.name,
        metrics=[metric.reported() for metric in metrics],
        claims=claims,
        verdicts=verdicts,
        skills=skills,
    )


def assemble(graph: Graph, execution: Execution, run: RunRecord, study_yaml: str) -> Report:
    """Takes whatever the store holds, so analyses that were not asked for keep results that still hold."""
    study = graph.study

    simulated = execution.stored(graph.simulations)
    summaries = {
        name: Summary.model_validate(meta) for name, meta in execution.stored(graph.summaries).items()
    }
    skills, sections = _skills(graph, execution), []
    for analysis, *_ in grouped(study.analyses, lambda analysis: analysis.name):
        spec, failure = analysis.spec, execution.failure(graph.summaries[analysis.name])
        found = (
            summaries[analysis.name].section
            if analysis.name in summaries
            else Section(notes=[failure or "This analysis was not run."])
        )
        models: list[Where] = [{"model": model.name} for model in study.models_of(spec)]
        title = f"{spec.title} ({analysis.name})" if spec.title else f"{analysis.name}: {spec.question()}"
        sections.append(
            found.model_copy(
                update={
                    "name": analysis.name,
                    "kind": spec.type,
                    "title": title,
                    "text": spec.text,
                    "reading": spec.reading,
                    "notes": [*remarks(skills, models), *found.notes],
                }
            )
        )
    results = _results(study, list(summaries.values()), skills)
    failed = grouped((step for step in run.steps if step.error), lambda step: step.error)
    document = Document(
        format=FORMAT,
        title=study.title,
        question=study.question,
        profile=study.profile,
        seeds=study.seeds,
        study_yaml=study_yaml,
        needs_trust=any(file.name for file in study.files.values()),
        settings=describe.settings(study),
        failures=[
            f"{same[0].kind} {same[0].name}: {same[0].error}"
            + f" ({len(same) - 1} more steps with it)" * (len(same) > 1)
            for same in failed
        ],
        systems=[
            describe.system_section(
                name, system, {split: meta for (own, split), meta in simulated.items() if own == name}
            )
            for name, system in study.systems.items()
        ],
        models=describe.model_sections(study, execution.stored(graph.trainings)),
        hypotheses=[
            describe.hypothesis_section(variants) for variants in grouped(study.hypotheses, lambda h: h.name)
        ],
        analyses=sections,
        templates=user_templates(study.report.template),
        figure_formats=study.report.figures,
    )
    return Report(results=results, run=run, document=document)
