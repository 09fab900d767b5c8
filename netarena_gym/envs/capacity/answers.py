"""Right answers, and what counts as giving one. What is given is untrusted JSON data."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

_ROUNDING = 1e-13
"""Forgives a trip through Gbps and back, and nothing as large as one bit per second in a terabit."""


class Answer(ABC):
    @abstractmethod
    def accepts(self, given: object) -> bool: ...

    @abstractmethod
    def example(self) -> object:
        """One of the answers that it accepts."""


@dataclass(frozen=True)
class Number(Answer):
    value: int

    def accepts(self, given: object) -> bool:
        if isinstance(given, str):
            try:
                given = int(given) if given.strip().isdecimal() else float(given)
            except ValueError:
                return False
        if isinstance(given, float):
            return math.isclose(given, self.value, rel_tol=_ROUNDING)
        return type(given) is int and given == self.value

    def example(self) -> int:
        return self.value


@dataclass(frozen=True)
class Names(Answer):
    """In any order, each once."""

    names: frozenset[str]

    def accepts(self, given: object) -> bool:
        names = _distinct_names(given)
        return names is not None and set(names) == self.names

    def example(self) -> list[str]:
        return sorted(self.names)


@dataclass(frozen=True)
class Table(Answer):
    """A number for each name, as a dict or as pairs, in any order."""

    values: dict[str, int]

    def accepts(self, given: object) -> bool:
        names = _names_of_true_rows(given, self.values)
        return names is not None and len(names) == len(self.values)

    def example(self) -> dict[str, int]:
        return self.values


@dataclass(frozen=True)
class Ranking(Answer):
    """The first `length` names by value. Ties are free, also at the cut. A name may come with its value."""

    values: dict[str, int]
    length: int
    descending: bool

    def accepts(self, given: object) -> bool:
        names = _distinct_names(given) or _names_of_true_rows(given, self.values) or []
        return [self.values.get(name) for name in names] == [self.values[name] for name in self.example()]

    def example(self) -> list[str]:
        return sorted(self.values, key=self.values.__getitem__, reverse=self.descending)[: self.length]


def _distinct_names(given: object) -> list[str] | None:
    if isinstance(given, list) and all(isinstance(name, str) for name in given) and len(set(given)) == len(given):
        return given
    return None


def _names_of_true_rows(given: object, values: dict[str, int]) -> list[str] | None:
    """The names in a dict or a list of pairs, if each is there once, with its right value."""
    rows = [list(item) for item in given.items()] if isinstance(given, dict) else given
    if not isinstance(rows, list) or not all(isinstance(row, list) and len(row) == 2 for row in rows):
        return None
    names = _distinct_names([name for name, _ in rows])
    if names is None or not all(name in values and Number(values[name]).accepts(value) for name, value in rows):
        return None
    return names
