"""The catalogue of an environment's kinds: the classes of fault or request that its tasks are made of."""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, TypeVar

KindT = TypeVar("KindT")


class KindSummary(NamedTuple):
    """A kind as `netarena list` shows it."""

    family: str
    summary: str


class Catalog(dict[str, type[KindT]]):
    """An environment's kinds, by name. Each is a class with a `family` (its group), and a docstring that sums it up."""

    def add(self, name: str, kind: type[KindT]) -> None:
        """Register a kind, and refuse a name that is taken.

        A user's class may be defined again, as happens when a notebook's cell is run twice.
        """
        if (old := self.get(name)) and (old.__module__.startswith("netarena_gym.") or old.__name__ != kind.__name__):
            owner = "a built-in" if old.__module__.startswith("netarena_gym.") else "another"
            raise ValueError(f"there is {owner} kind called {name!r}; give the class {kind.__name__} another name")
        self[name] = kind

    def list_first(self, names: Iterable[str]) -> None:
        """Put these kinds ahead of the others, in this order."""
        first = list(names)
        for name in dict.fromkeys([*first, *self]):
            self[name] = self.pop(name)

    def summaries(self) -> dict[str, KindSummary]:
        """Return the family and summary of each kind that is not abstract."""
        kinds: dict[str, Any] = {name: kind for name, kind in self.items() if not inspect.isabstract(kind)}
        return {name: KindSummary(kind.family, inspect.cleandoc(kind.__doc__ or "")) for name, kind in kinds.items()}


class Kind:
    """The base of kinds that register themselves: `class RouteLoop(Fault, name="route_loop")`."""

    catalog: ClassVar[Catalog[Any]]
    family: ClassVar[str]
    kind_name: ClassVar[str]

    def __init_subclass__(cls, name: str = "") -> None:
        super().__init_subclass__()
        if name:
            cls.kind_name = name
            cls.catalog.add(name, cls)


def by_name(kinds: object) -> object:
    """Return the option `kinds` with names in place of any classes, and register each class that is not yet known."""
    if isinstance(kinds, list | tuple | set | frozenset):
        return [by_name(kind) for kind in kinds]
    if not (isinstance(kinds, type) and issubclass(kinds, Kind) and hasattr(kinds, "kind_name")):
        return kinds
    kinds.catalog.setdefault(kinds.kind_name, kinds)  # A class that was pickled is rebuilt without its `name=`.
    return kinds.kind_name
