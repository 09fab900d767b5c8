"""Where one fault is injected. A kind picks a spot, which settles the router, and edits that router's configuration."""

import random
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from netarena_gym.envs.dynamic_routing.configuration import Configuration, ItemT
from netarena_gym.envs.dynamic_routing.statements import Item, Neighbour, slot
from netarena_gym.envs.dynamic_routing.task import FrrEdit
from netarena_gym.envs.dynamic_routing.wiring import End, Wiring
from netarena_gym.envs.linux.sampling import pick

T = TypeVar("T")


class Injector:
    def __init__(self, rng: random.Random, wiring: Wiring, routers: Mapping[str, Configuration]) -> None:
        self.rng, self.wiring, self.routers = rng, wiring, routers
        self.name = ""
        self._added: list[Item] = []
        self._removed: list[Item] = []
        self._witnesses: list[str] = []
        self._flaps: list[tuple[str, str]] = []

    @property
    def router(self) -> Configuration:
        """The chosen one, as it is when healthy."""
        return self.routers[self.name]

    def choose(self, choices: Iterable[T]) -> T:
        """If there are none, the kind does not apply here."""
        return pick(self.rng, choices)

    def any_router(self) -> None:
        self.name = self.choose(self.routers)

    def statement(self, kind: type[ItemT], where: Callable[[ItemT], object] = lambda _: True) -> ItemT:
        """Choose a statement of any router."""
        everywhere = ((name, item) for name, router in self.routers.items() for item in router.all(kind))
        self.name, chosen = self.choose((name, item) for name, item in everywhere if where(item))
        return chosen

    def ospf_link(self, where: Callable[[End], object] = lambda _: True) -> End:
        """Choose one end of a link that runs OSPF."""
        return self._link(lambda end: self.routers[end.router].area_of(end.address) is not None and where(end))

    def ebgp_link(self, where: Callable[[End], object] = lambda _: True) -> End:
        """Choose one end of an eBGP session."""
        return self._link(lambda end: self.routers[end.router].get(Neighbour, end.peer_address) and where(end))

    def owner(self, address: str) -> str:
        """The router that has this address."""
        owners = self.wiring.owners | {router.loopback: name for name, router in self.routers.items()}
        return owners[address]

    def put(self, item: Item) -> None:
        """Add a statement, in place of any that says otherwise."""
        self.drop(*(old for old in self.router if slot(old) == slot(item)))
        self._added.append(item)

    def drop(self, *items: Item) -> None:
        self._removed += items

    def compare_with(self, router: str) -> None:
        """Name a router whose configuration shows what is right."""
        self._witnesses.append(router)

    def may_flap(self, one: str, other: str) -> None:
        """Declare that a repair may have to reset what joins these routers."""
        self._flaps.append((one, other))

    def edit(self, kind: str) -> FrrEdit:
        return FrrEdit(
            kind=kind,
            node=self.name,
            added=tuple(self._added),
            removed=tuple(self._removed),
            witnesses=tuple(dict.fromkeys(self._witnesses)),
            flaps=tuple(self._flaps),
        )

    def _link(self, where: Callable[[End], object]) -> End:
        end = self.choose(filter(where, self.wiring.all_ends()))
        self.name = end.router
        self.compare_with(end.peer)
        return end
