"""Names and numbers as they are written in requests, and in code."""

import json
from collections.abc import Iterable

from netarena_gym.envs.capacity import schema

_UNITS = (("Gbps", 9), ("Mbps", 6), ("bps", 0))
PLURALS = {schema.PORT: "ports", schema.SWITCH: "switches", schema.AGG_BLOCK: "aggregation blocks"}


def quoted(name: str) -> str:
    """Return a name as a Python string literal, escaped so that it cannot open a code fence or write `</think>`."""
    return json.dumps(name, ensure_ascii=False).replace("`", r"\x60").replace("<", r"\x3c")


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    """Join items as in a sentence: `a, b and c`."""
    *rest, last = items
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


def names(nodes: Iterable[str], conjunction: str = "and") -> str:
    """Return node names as in a sentence: `"a", "b" and "c"`."""
    return listed(map(quoted, nodes), conjunction)


def names_code(nodes: Iterable[str]) -> str:
    """Return node names as a Python list: `["a", "b"]`."""
    return f"[{', '.join(map(quoted, nodes))}]"


def rate(bps: int) -> str:
    """Return a capacity in words, in the largest unit that divides it: `40 Gbps`."""
    unit, power = _unit(bps)
    return f"{bps // 10**power} {unit}"


def rate_code(bps: int) -> str:
    """Return a capacity as a Python expression: `40 * 10**9`."""
    _, power = _unit(bps)
    return f"{bps // 10**power} * 10**{power}" if power else str(bps)


def counted(number: int, noun: str) -> str:
    """Return a number with its noun: `1 port` or `2 ports`."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _unit(bps: int) -> tuple[str, int]:
    """Return the largest unit that divides `bps`, and its power of ten."""
    return next((unit, power) for unit, power in _UNITS if bps % 10**power == 0)
