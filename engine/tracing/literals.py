"""Sorts the numbers and dates in a formula, a query or a script by the part that they play.

It goes by the signs around each one and not by a grammar, because one command may hold shell, Python, awk and SQL.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from engine.schema.provenance import Literals
from engine.tracing.characters import simplified
from engine.tracing.numbers import significant

# A term is added or stands as a value, a factor multiplies or divides, and a setting only shapes the output.
Role = Literal["term", "factor", "divisor", "condition", "setting"]

SCRIPTS = (".py", ".sh", ".bash", ".sql", ".awk", ".js", ".mjs", ".r", ".rb", ".pl")
NUMBER = r"(?:[0-9]{1,60}(?:_[0-9]{3}){0,9}(?:\.[0-9]{1,60})?|\.[0-9]{1,60})(?:[eE][-+]?[0-9]{1,3}(?![0-9]))?"


def _decimals(text: str) -> frozenset[Decimal]:
    return frozenset(map(Decimal, text.split()))


_ANYWHERE = _decimals("0 0.5 1 2 3 4 5 6 7 8 9 10 11 12 100 32 273.15")  # the last two convert temperatures
_CALENDAR = _decimals(
    "13 14 15 24 26 28 29 30 31 52 53 60 90 91 92 120 168 180 360 365 365.25 366 1440 3600 8760 86400"
)
_CONVERSIONS = _decimals(  # and, last, the factors of an outlier's fence and of a 95% interval
    "1024 1048576 1073741824 16 1.8 2.54 25.4 0.3048 3.281 3.28084 1.609 1.60934 1.609344 1.852 0.4536 0.453592 "
    "0.45359237 2.2046 2.20462 3.785 3.78541 3.6 3.14 3.1416 3.14159 1.5 1.96"
)
_BANDS = range(1, 21)  # the multiples of a band's width that a text may give as limits

_DATE = r"(?:19|20)[0-9]{2}-[01][0-9](?:-[0-3][0-9])?(?![0-9])"
_DATE_CALL = re.compile(r"\b(?:\w+\.)?(?:make_)?date(?:time)?\( *([0-9]{4}) *, *([0-9]{1,2}) *, *([0-9]{1,2}) *\)")
_QUOTED_VALUE = re.compile(
    rf"(?i:\b(?:date|timestamp) )?\\?(['\"])(?:({_DATE})[-%T 0-9:.]{{0,20}}|-?({NUMBER})(?: ?[a-z]{{3,7}})?)\\?\1"
)
_TOKEN = re.compile(
    rf"@[0-9]{{4}}(?:-[0-9]{{2}}){{1,2}}|{NUMBER}|\.?[^\W\d]\w*|[<>!=]=|<>|[-+*/]=|\*\*|//|[-+*/%^×÷·<>=()\[\]{{}},;:\n\t|'\"]"
)
_SQL_TEXT = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)|'(?:[^']|'')*+'|\"(?:[^\"]|\"\")*+\"", re.DOTALL)
_DATA_FILE = r"[\w./-]{1,200}\.(?:csv|tsv|xlsx?|json|txt|md|log|png|pdf|docx|py|sh)\b"
_REDIRECTION = re.compile(rf">>|> ?{_DATA_FILE}")
_SCRIPT_TEXT = re.compile(
    r"(?<!\S)# [^\n]*|https?://[^\s'\"]+"  # comments and addresses
    rf"|(?<![\w./-]){_DATA_FILE}"
    r"|(?<= )--?[A-Za-z][\w-]{0,30}[ =]?[0-9][0-9,.-]*|\b(?:head|tail) -[0-9]+|\$[0-9]+|\b[0-9]+,[0-9]+p\b"  # options
    r"|['\"] ?\* ?[0-9]+|(?<!['\"]):[<>^+]?[0-9]*,?(?:\.[0-9]+)?[a-z%]?(?=\})|%-?[0-9.]+[sdf]\b"  # rules and formats
    r"|(?<![\w)])[fr]?(['\"])(?![^'\"\n]{0,200}(?:[A-Za-z][,;][0-9]|(?i:select )))"
    r"(?:[^'\"\n({}=;$|*@]|(?<= )\(){0,200}\1(?!\w)"  # a label
    r"|(?:\.(?:options\.[\w.]+|width|height|size)|rcParams\[[^\]\n]{0,80}\]) ?= ?[^\n;]{0,200}"  # layout
)
_CELLS = re.compile(rf'{_DATE}|\b[^\W\d]\w*|"([0-9]{{1,3}}(?:,[0-9]{{3}})+(?:\.[0-9]+)?)"|({NUMBER})')
_COUNTS_DAYS = re.compile(r"@[0-9]|current_date|today\(", re.IGNORECASE)

_COMPARISONS = frozenset(["<", ">", "<=", ">=", "==", "!=", "<>"])
_OPERATORS: dict[str, Role] = {
    **dict.fromkeys(("+", "-", "+=", "-="), "term"),
    **dict.fromkeys(("*", "*=", "**", "^", "%", "×", "·"), "factor"),
    **dict.fromkeys(("/", "/=", "//", "÷"), "divisor"),
}
_GIVES = frozenset(["select", "then", "else", "return", "echo", "printf"])
_LIMITS = frozenset(["between", "and", "limit", "interval"])
_CHOOSING_CLAUSES = frozenset(["where", "having", "on", "when", "qualify", "limit", "offset", "by", "sample"])
_VALUE_CLAUSES = frozenset(["select", "then", "else", "values", "from", "join", "using"])
_OPENS = frozenset(["(", "[", "{", ",", ":", ";", "\n", "\t", "|", "=", ""])
_CLOSES = frozenset([")", "]", "}", ",", ";", "\n", "\t", "|", "'", '"', "as", ""])
_CHOOSES = re.compile(
    r"between|isin|[gl][te]|eq|ne|head|tail|n(?:larg|small)est|most_common|q?cut|bins|n|days|weeks|months|window|rolling"
    r"|\w*(?:quantile|percentile)\w*|ntile|date_?(?:diff|add|sub)|age|timedelta|timestamp|to_datetime"
)
_SHAPES = re.compile(
    r"print|round|range|enumerate|seed|sleep|exit|[lr]just|center|zfill|set_option|format|read|sample|pt|inches|cm"
    r"|rgbcolor|substr(?:ing)?|left|right|[lr]pad|repeat|lag|lead|decimal|numeric|varchar|split_part|cell"
)
_PLOTS = re.compile(r"plt|ax\w{0,3}|fig|sns")


@dataclass
class _Brackets:
    """What holds inside one pair of brackets."""

    outer: Role | None = None  # the role of all that is in them, whatever stands beside it
    role: Role | None = None  # the same, for the current clause of a query
    function: str = ""
    is_call: bool = False  # a list inside a call has its function too, but no arguments of its own
    keyword: str = ""  # of the current argument
    variable: str = ""  # that is being assigned


def in_formula(expression: str) -> Literals:
    return _Scan(_plain(expression), is_query=True).literals()


def in_query(sql: str) -> Literals:
    return _Scan(
        _SQL_TEXT.sub(lambda found: " " if found[0][0] in "-/" else " text ", _plain(sql)), is_query=True
    ).literals()


def in_script(code: str) -> Literals:
    text = _plain(code.replace("\\n", "\n").replace("\\t", "\t"))
    return _Scan(_SCRIPT_TEXT.sub(" text ", _REDIRECTION.sub(";", text)), is_query=False).literals()


def in_data(text: str) -> Literals:
    """Every number of a table that a model typed is an input to whatever reads it."""
    cells = (quoted.replace(",", "") or bare for quoted, bare in _CELLS.findall(simplified(text)))
    return _sorted([(cell, "term") for cell in cells if cell], counts_days=False)


def joined(several: Iterable[Literals]) -> Literals:
    several = list(several)
    return Literals(
        inputs=tuple(dict.fromkeys(value for one in several for value in one.inputs)),
        constants=tuple(dict.fromkeys(value for one in several for value in one.constants)),
        conditions=tuple(dict.fromkeys(value for one in several for value in one.conditions)),
    )


def _plain(code: str) -> str:
    """Takes numbers out of their quotes, and writes each date as one token that begins with @."""
    text = _DATE_CALL.sub(lambda found: f" @{found[1]}-{found[2]:0>2}-{found[3]:0>2} ", simplified(code))
    return _QUOTED_VALUE.sub(lambda found: f" @{found[2]} " if found[2] else f" {found[3]} ", text)


class _Scan:
    def __init__(self, text: str, *, is_query: bool) -> None:
        self._is_query, self._counts_days = is_query, bool(_COUNTS_DAYS.search(text))
        tokens = _TOKEN.findall(" ".join(text.split()) if is_query else text)
        self._tokens = ["", "", *(token.lower() for token in tokens), "", ""]
        self._open = [_Brackets()]
        self._found: list[tuple[str, Role]] = []
        self._assigned: dict[str, list[str]] = defaultdict(list)
        self._uses: dict[str, set[Role]] = defaultdict(set)

    def literals(self) -> Literals:
        for at in range(2, len(self._tokens) - 2):
            self._read(at)
        # A variable's value plays each part that the variable does: `limit = 5000` may be only a condition.
        for name, values in self._assigned.items():
            roles: list[Role] = sorted(self._uses[name]) or ["condition"]
            self._found += [(value, role) for value in values for role in roles]
        return _sorted(self._found, self._counts_days)

    def _read(self, at: int) -> None:
        token, here = self._tokens[at], self._open[-1]
        if token in "([{":
            self._open.append(self._brackets(at))
        elif token in ")]}":
            del self._open[max(len(self._open) - 1, 1) :]
        elif token in ",;\n":
            here.keyword = "" if token == "," and here.is_call else here.keyword
            here.variable = here.variable if token == "," or len(self._open) > 1 else ""
        elif token[0] == "@" or token.lstrip(".")[0].isdigit():
            if role := self._role(at, is_variable=False):
                self._found.append((token.lstrip("@"), role))
            else:
                self._assigned[here.variable].append(token.lstrip("@"))
        elif self._is_query:
            self._read_clause(token)
        elif token.isidentifier():
            self._read_name(at)

    def _read_clause(self, word: str) -> None:
        here = self._open[-1]
        if word == "case":  # with END it makes a pair of brackets
            self._open.append(_Brackets(here.role, here.role))
        elif word == "end":
            del self._open[max(len(self._open) - 1, 1) :]
        elif word in _CHOOSING_CLAUSES:
            here.role = "condition"
        elif word in _VALUE_CLAUSES:
            here.role = here.outer

    def _read_name(self, at: int) -> None:
        before, name, after = self._tokens[at - 1 : at + 2]
        here = self._open[-1]
        if after == "=" and here.is_call:
            here.keyword = name
        elif after == "=" or (before, after) == ("for", "in"):
            here.variable = name
        elif name in self._assigned:
            self._uses[name].add(self._role(at, is_variable=True) or "term")

    def _brackets(self, at: int) -> _Brackets:
        owner, before, token = self._tokens[at - 2 : at + 1]
        here = self._open[-1]
        is_attached = before in (")", "]") or (before.lstrip(".").isidentifier() and before not in (*_GIVES, "in"))
        if before == "in" and (self._is_query or self._tokens[at - 3] != "for"):
            return _Brackets("condition", "condition")
        if not is_attached or token == "{":
            return replace(here, outer=here.role, is_call=False)
        role = here.role
        if token == "[":
            role = role or "condition"
        elif before.startswith(".") and _PLOTS.fullmatch(owner):
            role = "setting"
        return _Brackets(role, role, before.lstrip("."), is_call=True)

    def _role(self, at: int, *, is_variable: bool) -> Role | None:
        """None for a value that is being assigned to a variable."""
        tokens, here = self._tokens, self._open[-1]
        before, after = tokens[at - 1], tokens[at + 1]
        if before in ("-", "+") and (tokens[at - 2] in _OPENS | _COMPARISONS | _GIVES or tokens[at - 2] in _OPERATORS):
            before = tokens[at - 2]  # only a sign
        if here.role:
            return here.role
        if before == "interval":
            return "condition"
        roles = [_OPERATORS.get(before), _OPERATORS.get(after) if tokens[at + 2] not in _CLOSES - {"'", '"'} else None]
        if any(roles):
            return "divisor" if roles[0] == "divisor" else "factor" if {"factor", "divisor"} & {*roles} else "term"
        if before in _GIVES and not is_variable:
            return "term"
        if {before, after} & _COMPARISONS or before in _LIMITS or (self._is_query and "=" in (before, after)):
            return "condition"
        if _CHOOSES.fullmatch(here.function) or _CHOOSES.fullmatch(here.keyword):
            return "condition"
        if _SHAPES.fullmatch(here.function):
            return "setting"
        if self._is_query or (is_variable and (after == "[" or after.startswith("."))):
            return "term"
        if here.keyword not in ("", "data", "value", "fill_value"):
            return "setting"
        if before not in _OPENS or after not in _CLOSES:  # among words, as in a heading
            return "setting"
        return None if here.variable else "term"


def _sorted(found: list[tuple[str, Role]], counts_days: bool) -> Literals:
    inputs: list[str] = []
    constants: list[str] = []
    conditions: list[str] = []
    # floor(x / 500) * 500 puts x into bands, and adds nothing to it.
    widths = {value for value, role in found if role == "divisor"} & {v for v, role in found if role == "factor"}
    for value, role in dict.fromkeys(found):
        if role == "setting":
            continue
        if role == "condition":
            conditions.append(value)
        elif not is_date(value) and _is_constant(Decimal(value), role, counts_days):
            constants.append(value)
        else:
            (conditions if value in widths and role != "term" else inputs).append(value)
    conditions += [
        f"{Decimal(width) * band:f}" for width in sorted(widths - {*inputs}) if _is_width(width) for band in _BANDS
    ]
    return joined([Literals(inputs=tuple(inputs), constants=tuple(constants), conditions=tuple(conditions))])


def _is_width(literal: str) -> bool:
    """100 is left out, since it both divides and multiplies in many a percentage."""
    return literal.isdigit() and literal != "100"


def is_date(literal: str) -> bool:
    return literal[4:5] == "-" and literal[:4].isdigit()


def _is_constant(value: Decimal, role: Role, counts_days: bool) -> bool:
    """Dividing by 90 or by 1,000 changes a unit. Adding either to an amount would invent money."""
    if role == "term":
        return value in _ANYWHERE or (counts_days and value in _CALENDAR)
    return value in _ANYWHERE or value in _CALENDAR or value in _CONVERSIONS or significant(value) == "1"
