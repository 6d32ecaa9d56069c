"""A SyntaxGym suite's predictions. A formula is data: it is parsed here, and never run as code."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"\s*(?:\(\s*(?P<region>\d{1,6}|\*)\s*;\s*%(?P<condition>[^%]+)%\s*\)"
    r"|(?P<number>\d+\.?\d*|\.\d+)|(?P<sign>\S))",
    re.ASCII,
)
_MOST_TOKENS = 200
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "|": operator.or_,
    "&": operator.and_,
    "<": operator.lt,
    ">": operator.gt,
    "=": lambda a, b: math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-3),
    "+": operator.add,
    "-": operator.sub,
}
_STRENGTHS = {"|": 1, "&": 2, "<": 3, ">": 3, "=": 3, "+": 4, "-": 4}
_CLOSING = {"[": "]", "(": ")"}


class Region(NamedTuple):
    condition: str
    number: int | None  # None: the whole sentence


class _Operation(NamedTuple):
    sign: str
    left: "_Term"
    right: "_Term"


_Term = Region | float | _Operation


@dataclass(frozen=True)
class Formula:
    term: _Term
    regions: tuple[Region, ...]

    def holds(self, surprisal: Callable[[Region], float]) -> bool:
        def value(term: _Term) -> Any:
            if isinstance(term, _Operation):
                return _OPERATIONS[term.sign](value(term.left), value(term.right))
            return surprisal(term) if isinstance(term, Region) else term

        return bool(value(self.term))


def parse_formula(text: str) -> Formula:
    """Regions such as `(6;%match%)` and numbers, with + - < > = & | and brackets.
    Raises ValueError with the reason."""
    tokens = [*map(_token, _TOKEN.finditer(text[: 100 * _MOST_TOKENS].strip()))]
    if len(tokens) > _MOST_TOKENS or len(text) > 100 * _MOST_TOKENS:
        raise ValueError(f"it is past the limit of {_MOST_TOKENS} terms and signs")
    waiting = ["the end", *reversed(tokens)]
    term = _expression(waiting, 0)
    if len(waiting) > 1:
        raise ValueError(f"{waiting[-1]!r} is out of place")
    if not _is_claim(term):
        raise ValueError("it compares nothing")
    return Formula(term, tuple(token for token in tokens if isinstance(token, Region)))


def _token(match: re.Match[str]) -> Region | float | str:
    if region := match["region"]:
        return Region(match["condition"], None if region == "*" else int(region))
    return float(match["number"]) if match["number"] else match["sign"]


def _expression(waiting: list[Any], above: int) -> _Term:
    """As far as its signs bind more strongly than `above`."""
    left = _operand(waiting)
    while (strength := _STRENGTHS.get(waiting[-1], 0)) > above:
        sign = waiting.pop()
        right = _expression(waiting, strength)
        if {_is_claim(left), _is_claim(right)} != {sign in "&|"}:
            raise ValueError(f"{sign} joins {'comparisons' if sign in '&|' else 'numbers'} alone")
        left = _Operation(sign, left, right)
    return left


def _operand(waiting: list[Any]) -> _Term:
    token = waiting.pop()
    if isinstance(token, Region | float):
        return token
    if token == "-" and not _is_claim(negated := _operand(waiting)):
        return _Operation("-", 0.0, negated)
    if token not in _CLOSING:
        raise ValueError(f"a region or a number should stand at {token!r}")
    term = _expression(waiting, 0)
    if waiting.pop() != _CLOSING[token]:
        raise ValueError(f"a {token} is not closed")
    return term


def _is_claim(term: _Term) -> bool:
    return isinstance(term, _Operation) and term.sign not in "+-"
