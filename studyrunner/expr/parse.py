"""Text to a checked tree. Python's parser reads it, an allow-list converts it, and nothing is executed."""

from __future__ import annotations

import ast
import functools
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from studyrunner.errors import StepError, suggest
from studyrunner.expr.vocabulary import FUNCTIONS

MAX_CHARACTERS = 10_000
MAX_DEPTH = 100
NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"""(?P<text>'[^'\\]*'|"[^"\\]*")|(?P<number>(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"""
    rf"|(?P<name>{NAME})|(?P<power>\^)|(?P<space>\s+)|(?P<other>[^-+*/%@<>=!()\[\],.:])"
)
# Arguments that are words in quotes, by function and place, with the choices if they are fixed.
_WORDS = {
    ("predicted", 0): (),
    ("jacobian", 1): (),
    ("recall", 3): ("train",),
    ("eigvals", 1): ("real", "imag", "abs"),
}
_OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Pow: "^", ast.MatMult: "@",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "negative",
}  # fmt: skip


@dataclass(frozen=True)
class Node:
    """`kind` is number, text, name, operator, call, index, slice or metric; `value` says which one."""

    kind: str
    value: Any = None
    args: tuple[Node, ...] = ()
    keywords: tuple[tuple[str, Node], ...] = ()

    def walk(self) -> Iterator[Node]:
        """This node and all below it."""
        yield self
        for child in (*self.args, *(node for _, node in self.keywords)):
            yield from child.walk()


@dataclass(frozen=True)
class Expr:
    """An expression: its text as written, and its tree. Two with the same text are equal."""

    text: str
    tree: Node = field(compare=False, repr=False)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The names that it uses directly, in order of first use."""
        return tuple(dict.fromkeys(node.value for node in self.tree.walk() if node.kind == "name"))

    @functools.cached_property
    def calls(self) -> tuple[str, ...]:
        """The functions that it calls directly."""
        return tuple(dict.fromkeys(node.value for node in self.tree.walk() if node.kind == "call"))

    @property
    def draws(self) -> bool:
        """Whether it calls a random function itself."""
        return any(FUNCTIONS[name].kind == "draw" for name in self.calls)

    def __str__(self) -> str:
        return self.text


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Expr:
    """The expression that the text spells. Names are not looked up yet."""
    text = text.strip()
    if len(text) > MAX_CHARACTERS:
        raise StepError(f"an expression may have at most {MAX_CHARACTERS} characters")
    # Names travel as placeholders, as Python would refuse `lambda` and fold `ϕ` into `φ`.
    names: dict[str, str] = {}

    def disguise(token: re.Match[str]) -> str:
        word = token.group()
        if token.lastgroup == "other":
            raise StepError(f"the character {word!r} has no meaning in an expression", text)
        if token.lastgroup == "number":
            return f" {word.lstrip('0') if re.fullmatch('0+[1-9][0-9]*', word) else word} "
        if token.lastgroup == "name" and word not in ("and", "or", "not"):
            names[placeholder := f"n{len(names)}"] = word
            return f" {placeholder} "
        return {"power": "**", "space": " "}.get(token.lastgroup or "", word)

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_TOKEN.sub(disguise, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        unbalanced = text.count("(") != text.count(")") or text.count("[") != text.count("]")
        hint = "its brackets do not match" if unbalanced else "is an operator missing? Write 2*x, not 2x"
        raise StepError(f"cannot read this expression: {hint}", text) from None
    try:
        return Expr(text, _Converter(names).convert(tree, 0))
    except StepError as error:
        raise StepError(error.message, text) from None


@dataclass
class _Converter:
    """Python's tree to the language's. `names` turns each placeholder back into the name that was written."""

    names: dict[str, str]

    def convert(self, node: ast.AST, depth: int) -> Node:
        """The node for anything on the allow-list; everything else is refused."""
        if depth > MAX_DEPTH:
            raise StepError(f"an expression may nest at most {MAX_DEPTH} deep; name its parts")

        def operator(op: ast.AST, *args: ast.AST) -> Node:
            if type(op) not in _OPERATORS:
                raise StepError("this operator is not part of the language")
            return Node("operator", _OPERATORS[type(op)], self.each(args, depth))

        match node:
            case ast.Constant(value=int() | float() as number):
                if not math.isfinite(float(str(number))):
                    raise StepError("this number is too large")
                return Node("number", float(number))
            case ast.Name(id=name):
                return Node("name", self.names[name])
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.convert(operand, depth + 1)
            case ast.UnaryOp(op=op, operand=operand):
                return operator(op, operand)
            case ast.BinOp(left=left, op=binary, right=right):
                return operator(binary, left, right)
            case ast.BoolOp(op=logical, values=values):
                return _chain(_OPERATORS[type(logical)], self.each(values, depth))
            case ast.Compare():
                return self.comparison(node, depth)
            case ast.List(elts=items) if items:
                return Node("operator", "list", self.each(items, depth))
            case ast.Subscript(value=value, slice=index):
                parts = index.elts if isinstance(index, ast.Tuple) else [index]
                return Node(
                    "index", None, (*self.each([value], depth), *(self.index(p, depth) for p in parts))
                )
            case ast.Call(func=ast.Name(id=name)):
                return self.call(self.names[name], node, depth)
            case ast.Call(func=ast.Attribute(value=ast.Name(id=analysis), attr=metric), args=[]):
                where = tuple((key, self.label(value)) for key, value in self.keywords(node).items())
                return Node("metric", (self.names[analysis], self.names[metric], where))
            case ast.Attribute() | ast.Call(func=ast.Attribute()):
                raise StepError("a dot is only for a claim's metric, as in fit.mse(model='small')")
        raise StepError("only numbers, names, lists, operators and the listed functions are allowed")

    def comparison(self, node: ast.Compare, depth: int) -> Node:
        """One comparison, or a range such as 0 < x < 1 as two joined by `and`."""
        sides = self.each([node.left, *node.comparators], depth)
        if len(node.ops) > 2 or any(type(op) not in _OPERATORS for op in node.ops):
            raise StepError("compare at most three values in a row")
        # The middle is evaluated twice, so nested ranges would take exponential time.
        if len(node.ops) == 2 and any(part.value == "and" for part in sides[1].walk()):
            raise StepError("the middle of a range cannot hold another range")
        tests = (Node("operator", _OPERATORS[type(op)], sides[i : i + 2]) for i, op in enumerate(node.ops))
        return _chain("and", tuple(tests))

    def each(self, nodes: Any, depth: int) -> tuple[Node, ...]:
        return tuple(self.convert(node, depth + 1) for node in nodes)

    def index(self, node: ast.AST, depth: int) -> Node:
        """One index or slice between square brackets."""
        if not isinstance(node, ast.Slice):
            return self.convert(node, depth + 1)
        bounds = {"start": node.lower, "stop": node.upper, "step": node.step}
        return Node("slice", keywords=tuple((k, self.convert(v, depth + 1)) for k, v in bounds.items() if v))

    def keywords(self, node: ast.Call) -> dict[str, ast.expr]:
        """A call's keyword arguments, by name."""
        given = {self.names.get(keyword.arg or "", "**"): keyword.value for keyword in node.keywords}
        if len(given) < len(node.keywords):
            raise StepError("a keyword is given twice")
        return given

    def label(self, node: ast.expr) -> str | float:
        """A coordinate's value: text in quotes, or a number."""
        match node:
            case ast.Constant(value=str() as text):
                return text
            case ast.Constant(value=int() | float()):
                return self.convert(node, 0).value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()) as number):
                return -self.convert(number, 0).value
        raise StepError("give a number, or a name in quotes")

    def call(self, name: str, node: ast.Call, depth: int) -> Node:
        """A call of one of the language's functions, with its arguments counted."""
        if name not in FUNCTIONS:
            raise StepError(f'unknown function "{name}". {suggest(name, FUNCTIONS)}')
        function, args, keywords = FUNCTIONS[name], list(node.args), self.keywords(node)
        if function.kind == "shift" and "n" in keywords:
            args.append(keywords.pop("n"))
        allowed = {"size"} if function.kind == "draw" else set()
        if not function.fewest <= len(args) <= function.most or set(keywords) - allowed:
            raise StepError(f"call it as {function.usage}")
        converted = tuple((key, self.convert(value, depth + 1)) for key, value in keywords.items())
        parts = tuple(
            self.word(name, place, arg) if (name, place) in _WORDS else self.convert(arg, depth + 1)
            for place, arg in enumerate(args)
        )
        return Node("call", name, parts, converted)

    def word(self, function: str, place: int, node: ast.expr) -> Node:
        """An argument that is a word in quotes."""
        choices = _WORDS[function, place]
        match node:
            case ast.Constant(value=str() as text) if text in choices or not choices:
                return Node("text", text)
        allowed = " or ".join(map(repr, choices)) or "the name of a hypothesis"
        raise StepError(f"argument {place + 1} of {function} can only be {allowed}, in quotes")


def _chain(operator: str, parts: tuple[Node, ...]) -> Node:
    """Join the parts as a balanced tree, so that a long chain stays shallow."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return Node("operator", operator, (_chain(operator, parts[:half]), _chain(operator, parts[half:])))
