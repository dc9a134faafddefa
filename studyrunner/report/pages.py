"""Rendering templates, in Jinja's sandbox and with every value escaped for its format."""

from __future__ import annotations

import base64
import re
import traceback
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel

from studyrunner.errors import InputError, Place, Problem
from studyrunner.report import text
from studyrunner.spec.bundled import REPORT_TEMPLATES

OWN = "yours/"  # the user's templates load under this prefix, so that one may share a name with its base


class SafeMarkdown(str):
    """Markdown that needs no escaping."""


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # pydantic's own methods can read files and unpickle them; templates get only the records' data.
        inherited = isinstance(obj, BaseModel) and hasattr(BaseModel, attr)
        return not inherited and super().is_safe_attribute(obj, attr, value)


def format_of(template: str) -> str:
    return "md" if re.search(r"\.md(\.j2|\.jinja2?)?$", template) else "html"


def _environment(page_format: str, templates: Mapping[str, str]) -> jinja2.Environment:
    own = jinja2.FunctionLoader(
        lambda name: (templates[name[len(OWN) :]], name, None) if name.startswith(OWN) else None
    )
    environment = _Sandbox(
        loader=jinja2.ChoiceLoader([own, jinja2.FileSystemLoader(REPORT_TEMPLATES)]),
        autoescape=page_format == "html",
        finalize=None
        if page_format == "html"
        else lambda v: v if isinstance(v, SafeMarkdown) else text.markdown(v),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "number": text.number,
        "value": text.value,
        "interval": text.interval,
        "bounds": text.bounds,
        "status": text.status,
        "code": lambda value: SafeMarkdown(text.markdown_code(value)),
        "as_is": SafeMarkdown,
        "fenced": _fenced,
        "data_url": lambda png: "data:image/png;base64," + base64.b64encode(png).decode(),
        "png_size": lambda png: [int.from_bytes(png[at : at + 4]) for at in (16, 20)],
    }
    return environment


def _fenced(value: str, language: str = "") -> SafeMarkdown:
    fence = "`" * max(3, max(map(len, re.findall("`+", value)), default=0) + 1)
    return SafeMarkdown(f"{fence}{language}\n{value.rstrip()}\n{fence}")


def render(
    page: str, context: Mapping[str, Any], templates: Mapping[str, str] | None = None
) -> dict[str, bytes]:
    """`page` as HTML and as Markdown, by file name. `templates` are the user's sources, by file name."""
    pages, templates = {}, templates or {}
    for page_format in ("html", "md"):
        own = [OWN + name for name in templates if format_of(name) == page_format]
        try:
            template = _environment(page_format, templates).get_template(
                own[-1] if own else f"{page}.{page_format}.j2"
            )
            pages[f"{page}.{page_format}"] = template.render(context).encode()
        except Exception as error:
            if not own:
                raise
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == own[-1]
            ]
            name, line = own[-1][len(OWN) :], getattr(error, "lineno", None) or (lines and lines[-1]) or 0
            raise _located(error, name, templates[name], line) from None
    return pages


def check_syntax(templates: Mapping[str, str]) -> None:
    for name, source in templates.items():
        try:
            _environment(format_of(name), {}).parse(source)
        except (jinja2.TemplateSyntaxError, RecursionError) as error:
            raise _located(error, name, source, getattr(error, "lineno", 0)) from None


def _located(error: Exception, name: str, source: str, line: int) -> InputError:
    found = source.splitlines()[line - 1 : line]
    place = Place(name, line, 1, len(found[0]), found[0]) if found else Place(name)
    return InputError(Problem(getattr(error, "message", None) or f"{type(error).__name__}: {error}", place))
