"""The injector, through which a kind of fault chooses a place in a healthy network and edits one router."""

import random
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from netarena_gym.envs.dynamic_routing.configuration import ItemT, RouterConfig
from netarena_gym.envs.dynamic_routing.statements import Item, Neighbour, OfNeighbour, slot
from netarena_gym.envs.dynamic_routing.task import FrrEdit
from netarena_gym.envs.dynamic_routing.wiring import End, Wiring
from netarena_gym.envs.linux.sampling import pick

T = TypeVar("T")
NeighbourT = TypeVar("NeighbourT", bound=OfNeighbour)


class Injector:
    """The object with which a kind of fault picks a place in a healthy network, and records its edit.

    A kind first chooses a router, a statement or a link, which sets `name` to the router at fault. It then edits that
    router with `put()` and `drop()`. The healthy network is not changed: `edit()` returns what was recorded.

    A reference router is one whose configuration shows the agent what is right, such as a link's other end.

    Args:
        rng: The source of every random choice.
        wiring: The network's cabling.
        routers: Each router's healthy configuration.
    """

    def __init__(self, rng: random.Random, wiring: Wiring, routers: Mapping[str, RouterConfig]) -> None:
        self.rng, self.wiring, self.routers = rng, wiring, routers
        self.name = ""
        self._added: list[Item] = []
        self._removed: list[Item] = []
        self._references: list[str] = []
        self._flaps: list[tuple[str, str]] = []

    @property
    def router(self) -> RouterConfig:
        """The healthy configuration of the chosen router."""
        return self.routers[self.name]

    def choose(self, choices: Iterable[T]) -> T:
        """Return a random choice, or raise `DoesNotApplyError` if there is none."""
        return pick(self.rng, choices)

    def any_router(self) -> None:
        """Choose a router at random."""
        self.name = self.choose(self.routers)

    def statement(self, kind: type[ItemT], where: Callable[[ItemT], object] = lambda _: True) -> ItemT:
        """Choose a statement of this type on any router, and with it that router."""
        everywhere = ((name, item) for name, router in self.routers.items() for item in router.all(kind))
        self.name, chosen = self.choose((name, item) for name, item in everywhere if where(item))
        return chosen

    def neighbour_statement(self, kind: type[NeighbourT]) -> NeighbourT:
        """Choose a statement about a BGP neighbour, and make that neighbour a reference router."""
        chosen = self.statement(kind)
        self.compare_with(self.owner(chosen.address))
        return chosen

    def ospf_link(self, where: Callable[[End], object] = lambda _: True) -> End:
        """Choose one end of a link that runs OSPF."""
        return self._link(lambda end: self.routers[end.router].area_of(end.address) is not None and where(end))

    def ebgp_link(self, where: Callable[[End], object] = lambda _: True) -> End:
        """Choose one end of an eBGP session."""
        return self._link(lambda end: self.routers[end.router].get(Neighbour, end.peer_address) and where(end))

    def owner(self, address: str) -> str:
        """Return the router that has this link or loopback address."""
        owners = self.wiring.owners | {router.loopback: name for name, router in self.routers.items()}
        return owners[address]

    def put(self, item: Item) -> None:
        """Add an item to the chosen router, in place of any that has the same type and identity."""
        self.drop(*(old for old in self.router if slot(old) == slot(item)))
        self._added.append(item)

    def put_one_of(self, items: Iterable[Item]) -> None:
        """Add one of these items that the chosen router does not have, at random."""
        self.put(self.choose(item for item in items if item not in self.router))

    def drop(self, *items: Item) -> None:
        """Remove items from the chosen router."""
        self._removed += items

    def compare_with(self, router: str) -> None:
        """Name a reference router: one whose configuration shows what is right."""
        self._references.append(router)

    def may_flap(self, one: str, other: str) -> None:
        """Declare that a repair may have to reset the adjacency or session between these routers."""
        self._flaps.append((one, other))

    def edit(self, kind: str) -> FrrEdit:
        """Return the recorded changes as a fault of this kind."""
        return FrrEdit(
            kind=kind,
            node=self.name,
            added=tuple(self._added),
            removed=tuple(self._removed),
            witnesses=tuple(dict.fromkeys(self._references)),
            flaps=tuple(self._flaps),
        )

    def _link(self, where: Callable[[End], object]) -> End:
        """Choose one end of a link, and make the router at its far end a reference router."""
        end = self.choose(filter(where, self.wiring.all_ends()))
        self.name = end.router
        self.compare_with(end.peer)
        return end
