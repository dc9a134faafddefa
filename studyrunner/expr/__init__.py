"""The expression language: parse, check and evaluate."""

from studyrunner.expr.functions import Array
from studyrunner.expr.parse import Expr, Node, parse
from studyrunner.expr.scope import Scope, Source, constant
from studyrunner.expr.vocabulary import FUNCTIONS

__all__ = ["FUNCTIONS", "Array", "Expr", "Node", "Scope", "Source", "constant", "parse"]
