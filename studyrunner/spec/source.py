"""What a Python file does and what it imports, found without running it."""

from __future__ import annotations

import ast
import functools
import hashlib
from collections.abc import Collection
from importlib import metadata
from typing import NamedTuple


class Synopsis(NamedTuple):
    """`digest` ignores comments, docstrings and layout.

    `imports` are dotted names, with a leading dot for each level of a relative import. `from a import b`
    gives `a.b`, as the file does not say whether `b` is a module. Imports inside functions count.
    """

    digest: str
    imports: list[str]


def synopsis_of(source: bytes, filename: str, without: Collection[str] = ()) -> Synopsis:
    """The synopsis of this source, as if it had no function with a name in `without`."""
    tree = ast.parse(source, filename)
    imports: list[str] = []
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if _runs(statement, without)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            imports += [parent + alias.name for alias in node.names]
    return Synopsis(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), sorted(set(imports)))


def _runs(statement: ast.stmt, without: Collection[str]) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.Pass():  # a docstring, or what stands in for one
            return False
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return False
        case ast.FunctionDef(name=name):
            return name not in without
    return True


@functools.cache
def library_version(module: str) -> str:
    """The version of the installed library that has this top-level module; empty if there is none."""
    try:
        return metadata.version(module)
    except metadata.PackageNotFoundError:  # it is installed under another name, which is slow to look up
        return " ".join(sorted(map(metadata.version, _distributions().get(module, []))))


_distributions = functools.cache(metadata.packages_distributions)
