"""The kinds of value that a study holds, and the base class of every declaration."""

from __future__ import annotations

import hashlib
import re
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from studyrunner.errors import Place, StepError
from studyrunner.expr import FUNCTIONS, Expr, constant, parse
from studyrunner.expr.parse import NAME
from studyrunner.spec.imports import imported
from studyrunner.spec.reading.document import Keys

GIVEN = ("pi", "t", "dt", "step", "obs", "pred")


class Invalid(ValueError):
    """A fault in one field of the thing being validated."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _note_keys(cls, data: Any, info: ValidationInfo) -> Any:
        # pydantic's error for an unknown key does not say which keys are known.
        if isinstance(data, dict) and info.context:
            info.context.known |= {
                key: tuple(cls.model_fields) for key in data if key not in cls.model_fields
            }
        return data

    def expressions(self) -> Iterator[tuple[Keys, Expr]]:
        """Every expression in it, with its path."""
        return _expressions(self, ())

    def settings(self) -> dict[str, Any]:
        """The settings that results depend on, as JSON."""
        return self.model_dump(mode="json", exclude={"title", "text"})


def _expressions(value: Any, keys: Keys) -> Iterator[tuple[Keys, Expr]]:
    if isinstance(value, Expr):
        yield keys, value
    elif isinstance(value, BaseModel | dict | list):
        for key, child in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from _expressions(child, (*keys, key))


@dataclass
class Reading:
    """What validators share while one study is read."""

    trust_code: bool = False
    known: dict[str, tuple[str, ...]] = field(default_factory=dict)
    files: dict[Place, File] = field(default_factory=dict)


@dataclass(frozen=True)
class File:
    """A file that a study names. For Python, `name` is what to take from it, `beside` lists the modules
    that it imports from its own folder, and the digest covers those too."""

    path: Path
    digest: str
    name: str = ""
    beside: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return f"{self.path.name}{self.name and ':'}{self.name} (sha256 {self.digest[:16]})"


def digest_of(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def locate(value: Any, reading: Reading | None, code: bool = False) -> File:
    if not isinstance(value, str):
        raise ValueError("give a file's path")
    place = getattr(value, "place", Place(""))
    if reading and place in reading.files and place.line:
        return reading.files[place]
    text, name = value.rpartition(":")[::2] if code else (value, "")
    if code and not (text.endswith(".py") and name.isidentifier()):
        raise ValueError("write file.py:name")
    folder = Path() if place.file.startswith("--set") else Path(place.file).parent
    try:
        path = (folder / text).expanduser().resolve()
        if not path.is_file():
            raise ValueError(f"no such file: {folder / text}")
        beside = imported(path) if code else ()
        digest = digest_of([path, *beside])
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except (SyntaxError, RuntimeError, ImportError) as error:
        raise ValueError(f"cannot be read: {error}") from None
    found = File(path, digest, name, beside)
    if reading:
        reading.files[place] = found
    return found


def _expression_text(value: Any) -> str:
    if isinstance(value, list) and value:
        return f"[{', '.join(map(_expression_text, value))}]"
    if isinstance(value, bool) or not isinstance(value, str | int | float | Expr):
        raise ValueError("give an expression: a number, a formula, or a list of them")
    if isinstance(value, float) and value - value != 0:
        raise ValueError("must be a finite number")
    return parse(str(value)).text


def expression(value: Any) -> Expr:
    try:
        expr = parse(_expression_text(value))
        pure = all(FUNCTIONS[name].kind == "pure" for name in expr.calls)
        if pure and not expr.calls and set(expr.names) <= {"pi"} and not re.search(r"\[|\w\.\D", expr.text):
            constant(expr)
    except StepError as error:
        raise ValueError(error.message) from None
    return expr


def number(value: Any) -> float:
    if isinstance(value, bool | list | dict):
        raise ValueError("give a number")
    try:
        return constant(expression(value))
    except StepError as error:
        raise ValueError(f"give a number: {error.message}") from None


def _whole(value: Any) -> int:
    if not (result := number(value)).is_integer() or abs(result) > 2**53:
        raise ValueError(f"must be a whole number, not {result:g}")
    return int(result)


def _name(value: str) -> str:
    if not re.fullmatch(NAME, value) or value in ("and", "or", "not"):
        raise ValueError("a name has letters, digits and _, and does not start with a digit")
    if value in GIVEN:
        raise ValueError(f'"{value}" is a given name, like {", ".join(GIVEN)}. Choose another')
    return value


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def listed(value: Any) -> Any:
    """One value may stand for a list of one."""
    return value if isinstance(value, list) else [value]


def option(default: Any, description: str, **limits: Any) -> Any:
    """A documented key. A default of `...` makes it required."""
    return Field(default, description=description, **limits)


def one_or_more(item: Any) -> Any:
    return BeforeValidator(listed, json_schema_input_type=item | list[item])


_NUMERIC = WithJsonSchema({"type": ["number", "string"]})
_AS_TEXT = PlainSerializer(str)
_PATH = WithJsonSchema({"type": "string"})
Number = Annotated[float, BeforeValidator(number), _NUMERIC]
Whole = Annotated[int, BeforeValidator(_whole), _NUMERIC]
Name = Annotated[str, AfterValidator(_name)]
Text = Annotated[str, BeforeValidator(_text)]
Expression = Annotated[
    Expr, PlainValidator(expression), _AS_TEXT, WithJsonSchema({"type": ["string", "number", "array"]})
]
Definitions = dict[Name, Expression]
Texts: typing.TypeAlias = Annotated[list[Text], one_or_more(str), Field(min_length=1)]
Expressions: typing.TypeAlias = Annotated[list[Expression], one_or_more(str), Field(min_length=1)]
DataFile = Annotated[File, PlainValidator(lambda value, info: locate(value, info.context)), _AS_TEXT, _PATH]
CodeFile = Annotated[
    File, PlainValidator(lambda value, info: locate(value, info.context, True)), _AS_TEXT, _PATH
]
