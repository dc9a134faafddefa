"""A tree back to text, for expressions that the package builds from a user's."""

from __future__ import annotations

from studyrunner.expr.parse import Node

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "%": 2, "@": 2, "negative": 3, "^": 4}
_ATOM = 5


def unparse(node: Node) -> str:
    """Text that parses to the same tree, with no more brackets around arithmetic than it needs."""
    args = ", ".join([*map(unparse, node.args), *(f"{key}={unparse(value)}" for key, value in node.keywords)])
    match node.kind, node.value:
        case "number", number:
            return repr(number).removesuffix(".0")
        case "name", name:
            return str(name)
        case "text", text:
            return repr(text)
        case "call", name:
            return f"{name}({args})"
        case "index", _:
            return f"{_operand(node.args[0], _ATOM)}[{', '.join(map(unparse, node.args[1:]))}]"
        case "slice", _:
            bounds = {key: unparse(value) for key, value in node.keywords}
            return ":".join(bounds.get(key, "") for key in ("start", "stop", "step")).removesuffix(":")
        case "operator", "list":
            return f"[{args}]"
        case "operator", "negative":
            return f"-{_operand(node.args[0], _PRECEDENCE['negative'])}"
        case "operator", "not":
            return f"not {_operand(node.args[0], 1)}"
        case "operator", "^":
            return "^".join(_operand(arg, _ATOM) for arg in node.args)
    level = _PRECEDENCE.get(node.value, 0)
    return f"{_operand(node.args[0], max(level, 1))} {node.value} {_operand(node.args[1], level + 1)}"


def _operand(node: Node, least: int) -> str:
    is_atom = node.kind != "operator" or node.value == "list"
    level = _ATOM if is_atom else _PRECEDENCE.get(node.value, 0)
    return unparse(node) if level >= least else f"({unparse(node)})"
