"""The right answers to questions, and the forms in which an agent may give them, as untrusted JSON data."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

_ROUNDING = 1e-13
"""The relative tolerance for a float. It allows a conversion to Gbps and back, but not 1 bps in a terabit."""


class Answer(ABC):
    """The right answer to a question, which may be given in several forms."""

    @abstractmethod
    def accepts(self, given: object) -> bool:
        """Return whether what the agent submitted is this answer."""

    @abstractmethod
    def example(self) -> object:
        """Return one of the forms that it accepts."""


@dataclass(frozen=True)
class Number(Answer):
    """The expected answer when it is a whole number. The agent may give an int, a float or a string."""

    value: int

    def accepts(self, given: object) -> bool:
        """Return whether `given` is this number. A float may be off by a rounding error."""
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
    """The expected answer when it is a set of node names. The agent may give them in any order, each once."""

    names: frozenset[str]

    def accepts(self, given: object) -> bool:
        names = _distinct_names(given)
        return names is not None and set(names) == self.names

    def example(self) -> list[str]:
        return sorted(self.names)


@dataclass(frozen=True)
class Table(Answer):
    """The expected answer when it is a number for each name. The agent may give a dict or pairs, in any order."""

    values: dict[str, int]

    def accepts(self, given: object) -> bool:
        names = _names_of_true_rows(given, self.values)
        return names is not None and len(names) == len(self.values)

    def example(self) -> dict[str, int]:
        return self.values


@dataclass(frozen=True)
class Ranking(Answer):
    """The expected answer when it is the first `length` names in the order of their values.

    Names that tie may come in any order, and any of them may take the last place. A name may come with its value.
    """

    values: dict[str, int]
    length: int
    descending: bool

    def accepts(self, given: object) -> bool:
        """Return whether `given` names nodes whose values are those of the right ranking, place by place."""
        names = _distinct_names(given) or _names_of_true_rows(given, self.values) or []
        return [self.values.get(name) for name in names] == [self.values[name] for name in self.example()]

    def example(self) -> list[str]:
        return sorted(self.values, key=self.values.__getitem__, reverse=self.descending)[: self.length]


def _distinct_names(given: object) -> list[str] | None:
    """Return `given` if it is a list of strings without repeats, and otherwise None."""
    if isinstance(given, list) and all(isinstance(name, str) for name in given) and len(set(given)) == len(given):
        return given
    return None


def _names_of_true_rows(given: object, values: dict[str, int]) -> list[str] | None:
    """Return the names in a dict or a list of pairs if each is there once with its right value, and otherwise None."""
    rows = [list(item) for item in given.items()] if isinstance(given, dict) else given
    if not isinstance(rows, list) or not all(isinstance(row, list) and len(row) == 2 for row in rows):
        return None
    names = _distinct_names([name for name, _ in rows])
    if names is None or not all(name in values and Number(values[name]).accepts(value) for name, value in rows):
        return None
    return names
