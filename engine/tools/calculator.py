"""Exact arithmetic for a model, with no sandbox: the expression is parsed, and never run as code."""

import ast
import decimal
import math
import operator
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, Field

from engine.schema.provenance import Provenance
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.tracing import literals

SHOWN_DIGITS = 28
# The spare digits hide rounding, so that 1/3*3 gives 1. The range keeps every operation quick.
_PRECISION = decimal.Context(prec=SHOWN_DIGITS + 12, Emax=999, Emin=-999)
_SIGNS = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-"})
_CONSTANTS = {"pi": Decimal("3.141592653589793238462643383279502884197"), "e": _PRECISION.exp(1)}


def _rounded(number: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    """Rounds halves up, as people do."""
    return number.quantize(Decimal(1).scaleb(-int(places)), decimal.ROUND_HALF_UP)


def _by_float(function: Callable[[float], float]) -> Callable[[Decimal], Decimal]:
    return lambda number: Decimal(f"{round(function(float(number)), 15):.15g}")


def _date(*parts: Decimal) -> date:
    return date(*map(int, parts))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "round": _rounded,
    "floor": lambda number: Decimal(math.floor(number)),
    "ceil": lambda number: Decimal(math.ceil(number)),
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "sum": lambda *numbers: sum(numbers, Decimal(0)),
    "mean": lambda *numbers: sum(numbers, Decimal(0)) / len(numbers),
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "ln": Decimal.ln,
    "log10": Decimal.log10,
    **{function.__name__: _by_float(function) for function in (math.sin, math.cos, math.tan, math.atan)},
    "date": _date,
}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda left, right: Decimal(math.floor(left / right)),
    ast.Mod: lambda left, right: left - right * math.floor(left / right),  # Decimal's own keeps the left side's sign
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_USAGE = (
    "Use numbers without units or thousands separators, + - * / ^, % for a remainder, pi, e, and the functions "
    f"{', '.join(_FUNCTIONS)}. Angles are in radians."
)


class Expression(BaseModel):
    expression: str = Field(max_length=2000)


class Calculate(Tool[Expression]):
    name = "calculate"
    description = "Exact arithmetic, as in round(1.07^10*250, 2) or date(2030,1,5)+90."
    arguments = Expression
    read_only = True

    async def run(self, arguments: Expression, context: ToolContext) -> Result:
        provenance = Provenance(kind="computed", literals=literals.in_formula(arguments.expression))
        return Result(calculate(arguments.expression), provenance=provenance)


def calculate(expression: str) -> str:
    """Raises ToolError, which says how to mend the expression."""
    text = " ".join(expression.translate(_SIGNS).split()).removesuffix("=")
    try:
        with decimal.localcontext(_PRECISION):
            return _shown(_value(ast.parse(text, mode="eval").body, text))
    except ZeroDivisionError:
        raise ToolError("That divides by zero.") from None
    except (decimal.Overflow, OverflowError):
        raise ToolError("The result is too large.") from None
    except (ArithmeticError, ValueError):
        raise ToolError("That has no value: a number is outside the range of its function.") from None
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ToolError(f"That can't be read. {_USAGE}") from None


def _value(node: ast.expr, text: str) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            # A float has lost digits already, so it is read again from the text.
            return +Decimal(
                number if isinstance(number, int) else text.encode()[node.col_offset : node.end_col_offset].decode()
            )
        case ast.Name(id=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand, text))
        case ast.BinOp():
            # A long sum nests to the left, deeper than Python lets a function call itself.
            steps = []
            while isinstance(node, ast.BinOp):
                steps.append(node)
                node = node.left
            result = _value(node, text)
            for step in reversed(steps):
                result = _combined(step.op, result, _value(step.right, text))
            return result
        case ast.Call(func=ast.Name(id=name), args=given, keywords=[]) if name in _FUNCTIONS:
            items = [item for one in given for item in (one.elts if isinstance(one, ast.List) else [one])]
            return _FUNCTIONS[name](*(_value(item, text) for item in items))
    raise SyntaxError


def _combined(sign: ast.operator, left: Any, right: Any) -> Any:
    if type(sign) not in _OPERATORS:
        raise SyntaxError
    if isinstance(left, date) and isinstance(right, Decimal):
        right = timedelta(int(right))
    result = _OPERATORS[type(sign)](left, right)
    return Decimal(result.days) if isinstance(result, timedelta) else result


def _shown(result: Decimal | date) -> str:
    if isinstance(result, date):
        return f"{result.isoformat()}, a {result:%A}"
    if not result.is_finite():
        raise ValueError
    number = result.normalize(decimal.Context(prec=SHOWN_DIGITS)) if result else Decimal(0)
    return f"{number:f}" if abs(number.adjusted()) < SHOWN_DIGITS else f"{number:e}"
