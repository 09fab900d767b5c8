"""Names and numbers as they are written in requests, and in code."""

import json
from collections.abc import Iterable

from netarena_gym.envs.capacity import schema

_UNITS = (("Gbps", 9), ("Mbps", 6), ("bps", 0))
PLURALS = {schema.PORT: "ports", schema.SWITCH: "switches", schema.AGG_BLOCK: "aggregation blocks"}


def quoted(name: str) -> str:
    """A Python literal. A name from a user's model cannot open a code fence or close a thought."""
    return json.dumps(name, ensure_ascii=False).replace("`", r"\x60").replace("<", r"\x3c")


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *rest, last = items
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


def names(nodes: Iterable[str], conjunction: str = "and") -> str:
    return listed(map(quoted, nodes), conjunction)


def names_code(nodes: Iterable[str]) -> str:
    return f"[{', '.join(map(quoted, nodes))}]"


def rate(bps: int) -> str:
    unit, power = _unit(bps)
    return f"{bps // 10**power} {unit}"


def rate_code(bps: int) -> str:
    _, power = _unit(bps)
    return f"{bps // 10**power} * 10**{power}" if power else str(bps)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _unit(bps: int) -> tuple[str, int]:
    return next((unit, power) for unit, power in _UNITS if bps % 10**power == 0)
