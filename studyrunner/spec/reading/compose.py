"""Building one study from its parts: `extends`, overrides, `like` and `sweep`, in that order."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from studyrunner.errors import InputError, Place, Problem, StepError, suggest
from studyrunner.expr import constant, parse
from studyrunner.spec.bundled import bundled
from studyrunner.spec.files import LiveModule
from studyrunner.spec.reading.document import Entry, Keys, parse_yaml, read
from studyrunner.spec.variants import Coordinates

SECTIONS = ("systems", "models", "hypotheses", "analyses")
MAX_SWEEP = 5000
MAX_PATH = 20  # keys in an override
MAX_CHAIN = 30  # of `extends` or `like`


def find(name: str, folder: Path, naming: Path | None = None) -> Path | None:
    """A study file, or else the bundled file of that name. `naming` is the file that asks."""
    for path in (folder / name, *([] if name in bundled() else [folder / f"{name}.yaml"])):
        if os.path.isfile(path) and not (naming and name in bundled() and path.samefile(naming)):  # noqa: PTH113
            return path
    return bundled().get(name)


def extended(path: Path, chain: tuple[Path, ...] = ()) -> Entry:
    """A study file merged over what it `extends`. `chain` holds the files that led here."""
    document = read(path)
    if not isinstance(document.value, dict):
        raise InputError(
            Problem("a study is a mapping with keys such as study, systems and models", document.place)
        )
    return with_base(document, path, chain)


def with_base(document: Entry, path: Path | None = None, chain: tuple[Path, ...] = ()) -> Entry:
    """A document merged over what it `extends`. `path` is its file, if it has one."""
    name = document.fields.get("extends")
    if name is None or name.value is None:
        return document
    base = find(name.value, path.parent if path else Path(), path) if isinstance(name.value, str) else None
    if base is None:
        raise InputError(
            document.problem(
                ("extends",), f"no such file or bundled study. {suggest(name.plain(), bundled())}"
            )
        )
    chain = (*chain, path.resolve()) if path else chain
    if base.resolve() in chain or len(chain) > MAX_CHAIN:
        raise InputError(
            document.problem(("extends",), f"a cycle: {' -> '.join(p.name for p in (*chain, base))}")
        )
    return merge(extended(base, chain), document.without("extends"))


def merge(base: Entry, over: Entry) -> Entry:
    """Mappings merge; anything else replaces. A null stays in place, to remove what a `like` would add."""
    if not (isinstance(base.value, dict) and isinstance(over.value, dict)):
        return over
    types = [entry.fields["type"].value for entry in (base, over) if "type" in entry.fields]
    if len(types) == 2 and types[0] != types[1]:
        return over  # options of one plug-in mean nothing to another
    fields = {
        key: merge(base.value[key], new) if key in base.value else new for key, new in over.value.items()
    }
    return replace(over, value=base.value | fields)


def override(document: Entry, path: str, value: Entry) -> Entry:
    """The document with `value` at a dotted path. After `sweep`, the rest of the path is one key."""
    keys = path.split(".")
    if "sweep" in keys[:-1]:
        cut = keys.index("sweep") + 1
        keys[cut:] = [".".join(keys[cut:])]
    return _put(document, keys, value, path)


def _put(entry: Entry, keys: Sequence[str], value: Entry, path: str) -> Entry:
    if not keys:
        return value
    key, place = keys[0], value.key or value.place
    if len(keys) > MAX_PATH:
        raise InputError(Problem("this path is too long", place))
    if isinstance(entry.value, list):
        if key not in map(str, range(len(entry.value))):
            raise InputError(
                Problem(f'"{key}" is not a position in this list of {len(entry.value)}', place, path)
            )
        items = list(entry.value)
        items[int(key)] = _put(items[int(key)], keys[1:], value, path)
        return replace(entry, value=items)
    child = entry.fields.get(key, Entry({}, place, place))
    return replace(entry, value=entry.fields | {key: _put(child, keys[1:], value, path)})


def overridden(document: Entry, profile: str | None, sets: Sequence[str]) -> Entry:
    """The document under a profile's overrides, and then under each PATH=VALUE of `sets`."""
    changes: list[tuple[str, Entry]] = []
    profiles = document.fields.get("profiles", Entry({}, document.place))
    known = {name: entry for name, entry in profiles.fields.items() if entry.value is not None}
    if profile is not None:
        if profile not in known:
            raise InputError(
                Problem(f'unknown profile "{profile}". {suggest(profile, known)}', Place("--profile"))
            )
        changes += known[profile].fields.items()
    for text in sets:
        path, equals, value = text.partition("=")
        place = Place(f"--set {text}")
        if not equals:
            raise InputError(Problem("write PATH=VALUE, as in seeds=[1,2]", place))
        changes.append((path.strip(), replace(parse_yaml(value, place.file), place=place, key=place)))
    problems = []
    for path, entry in changes:
        if problem := _unknown_path(document, path, entry):
            problems.append(problem)
        else:
            document = override(document, path, entry)
    if problems:
        raise InputError(*problems)
    return document


def _unknown_path(document: Entry, path: str, value: Entry) -> Problem | None:
    """An override may add a whole entry or an option, but a misspelt name must not pass as a new one."""
    keys, entry = path.split("."), document
    named = (*SECTIONS, "claims", "parameters", "state", "inputs", "splits", "intermediates")
    for depth, key in enumerate(keys):
        inherits = depth > 1 and "like" in document.at(tuple(keys[:2])).fields
        if key not in entry.fields:
            adds_entry = depth == len(keys) - 1 and isinstance(value.value, dict)
            in_split = "splits" in keys[: depth - 1]
            if depth and keys[depth - 1] in named and not (adds_entry or inherits or in_split):
                message = f'unknown name "{key}". {suggest(key, entry.fields)}'
                return Problem(message, value.key or value.place, path)
            return None
        entry = entry.fields[key]
    return None


def with_default_battery(document: Entry) -> Entry:
    """A study without the key `analyses` gets those of the battery `explain`."""
    if "analyses" in document.fields:
        return document
    battery = read(bundled("battery")["explain"])
    return replace(document, value=document.fields | {"analyses": battery.fields["analyses"]})


def with_likes(document: Entry, library: Mapping[str, Entry]) -> Entry:
    """Each entry merged over the one that it is `like`. A hypothesis may also be like one of the `library`."""
    sections = {
        section: replace(
            entry, value=resolved_likes(entry, (section,), library if section == "hypotheses" else {})
        )
        for section, entry in document.fields.items()
        if section in SECTIONS and entry.fields
    }
    return replace(document, value=document.fields | sections)


def resolved_likes(section: Entry, prefix: Keys, others: Mapping[str, Entry]) -> dict[str, Entry]:
    """A section's entries by name, with `like` resolved among themselves or else among `others`."""
    entries = section.fields

    def resolve(name: str, chain: tuple[str, ...]) -> Entry:
        like = entries[name].fields.get("like")
        if like is None or like.value is None:
            return entries[name]
        other = like.value if isinstance(like.value, str) else ""
        is_own = other in entries and bool(entries[other].fields)
        if other in others and (other == name or not is_own):
            base = others[other]
        elif not is_own:
            message = f'unknown name "{like.plain()}". {suggest(like.plain(), [*entries, *others])}'
            raise InputError(section.problem((name, "like"), message, prefix))
        elif other in chain or len(chain) > MAX_CHAIN:
            raise InputError(
                section.problem((name, "like"), f"a cycle: {' -> '.join((*chain, other))}", prefix)
            )
        else:
            base = resolve(other, (*chain, other))
        return merge(base.without("title", "text"), entries[name].without("like"))

    return {name: resolve(name, (name,)) for name in entries}


def swept(entry: Entry, prefix: Keys, options: Mapping[str, Any]) -> list[tuple[Coordinates, Entry]]:
    """One entry for each point of its sweep. A key that is not one of `options` but a name that the
    entry's expressions use becomes a local definition."""
    sweep, base = entry.fields.get("sweep"), entry.without("sweep")
    if sweep is None or sweep.value is None:
        return [({}, base)]
    if not isinstance(sweep.value, dict):
        message = "a sweep maps settings to lists of values, as in architecture.width: [8, 16]"
        raise InputError(entry.problem(("sweep",), message, prefix))
    axes = {path: values for path, values in sweep.fields.items() if values.value is not None}
    if fault := _sweep_fault(axes):
        raise InputError(entry.problem(("sweep", *fault[0]), fault[1], prefix))
    names = list(map(_coordinate_name, axes))
    used = {name for _, part in base.walk() for name in _names(part.value)}
    points = []
    for chosen in itertools.product(*(axis.value for axis in axes.values())):
        point = base
        for (path, axis), value in zip(axes.items(), chosen, strict=True):
            local = "define" in options and path in used and path not in options
            point = override(point, f"define.{path}" if local else path, replace(value, key=axis.key))
        points.append((dict(zip(names, map(coordinate, chosen), strict=True)), point))
    return points


def _coordinate_name(path: str) -> str:
    return path.rpartition(".")[2]


def _sweep_fault(axes: Mapping[str, Entry]) -> tuple[Keys, str] | None:
    """The first thing wrong with a sweep, and where in it."""
    names = list(map(_coordinate_name, axes))
    for (path, values), name in zip(axes.items(), names, strict=True):
        if not isinstance(values.value, list) or not values.value:
            return (path,), "give a list of values"
        if len({coordinate(value) for value in values.value}) < len(values.value):
            return (path,), "a value is repeated"
        if names.count(name) > 1:
            return (path,), f'two swept settings end in "{name}", which names their coordinate'
    if (size := math.prod(len(values.value) for values in axes.values())) > MAX_SWEEP:
        return (), f"this sweep has {size:,} points; the limit is {MAX_SWEEP:,}"
    return None


def _names(value: Any) -> tuple[str, ...]:
    try:
        return parse(value).names if isinstance(value, str) else ()
    except StepError:
        return ()


def coordinate(entry: Entry) -> str | int | float:
    """A swept value as results show it: a number where it is one, otherwise its text."""
    value = entry.value
    if isinstance(value, dict):
        return " ".join(str(coordinate(part)) for part in value.values())
    if isinstance(value, list):
        return f"[{', '.join(str(coordinate(part)) for part in value)}]"
    if isinstance(value, LiveModule):
        return f"{value.class_name}-{value.digest[:8]}"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    try:
        number = constant(parse(str(value)))
    except StepError:
        return str(value)
    return int(number) if number.is_integer() else number
