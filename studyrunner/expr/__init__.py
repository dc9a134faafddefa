"""The expression language: parse, check and evaluate."""

from studyrunner.expr.functions import FUNCTIONS, Array
from studyrunner.expr.parse import Expr, Node, parse
from studyrunner.expr.scope import Scope, Source, constant

__all__ = ["FUNCTIONS", "Array", "Expr", "Node", "Scope", "Source", "constant", "parse"]
