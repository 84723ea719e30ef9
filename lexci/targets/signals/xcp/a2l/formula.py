"""The arithmetic of a FORMULA. It is interpreted, and never run as code."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

Function = Callable[[Any], Any]

# Not `^` and not `log`, whose meanings differ between versions of the format.
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.BitAnd: lambda a, b: int(a) & int(b),
    ast.BitOr: lambda a, b: int(a) | int(b),
    ast.RShift: lambda a, b: int(a) >> int(b),
    ast.LShift: lambda a, b: math.ldexp(int(a), int(b)),
}
_ANGLES = ("sin", "cos", "tan")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("exp", "log10", "pow", "sqrt", *_ANGLES)},
    **{f"{name}h": getattr(math, f"{name}h") for name in _ANGLES},
    **{arc + name: getattr(math, f"a{name}") for name in _ANGLES for arc in ("a", "arc")},
    "abs": abs,
    "ln": math.log,
}


class FormulaError(Exception):
    """Its text is the part that cannot be read."""


def parse_formula(text: str) -> Callable[[float], float]:
    """A function of X1 that gives NaN where it has no value."""
    try:
        function = _function(ast.parse(" ".join(text.split()), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormulaError(text) from None

    def evaluate(x: float) -> float:
        try:
            return float(function(x))
        except (ArithmeticError, ValueError):
            return math.nan

    return evaluate


def _function(node: ast.expr) -> Function:
    match node:
        case ast.Constant(value=int() | float() as value):
            return lambda x: value
        case ast.Name(id=name) if name.upper() in ("X", "X1"):
            return lambda x: x
        case ast.UnaryOp(op=sign) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], [node.operand])
        case ast.BinOp(op=sign) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], [node.left, node.right])
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name.lower() in _FUNCTIONS:
            if len(node.args) == 1 + (name.lower() == "pow"):
                return _applied(_FUNCTIONS[name.lower()], node.args)
    raise FormulaError(ast.unparse(node))


def _applied(operation: Callable[..., Any], nodes: list[ast.expr]) -> Function:
    operands = [_function(node) for node in nodes]
    return lambda x: operation(*(operand(x) for operand in operands))
