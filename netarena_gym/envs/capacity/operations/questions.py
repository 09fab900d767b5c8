"""Questions about the fabric as it stands, after any changes that come before them.

The methods are those of `Operation`: `slots()` fills in the request's wording, `apply()` makes the right change,
`answer()` gives the right answer, and `inspection()` and `code()` are the oracle's Python for looking and for doing the
work.
"""

import itertools
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator

from netarena_gym.core.options import unknown_name
from netarena_gym.envs.capacity.answers import Names, Number, Ranking
from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.operations.base import Operation
from netarena_gym.envs.capacity.sampler import Sampler
from netarena_gym.envs.capacity.schema import AGG_BLOCK, PORT, SWITCH
from netarena_gym.envs.capacity.words import PLURALS, names, names_code, quoted, rate, rate_code


def _known_role(role: str) -> str:
    """Return `role`, a MALT entity kind, if a question can ask about it, and otherwise raise `ValueError`."""
    if role not in PLURALS:
        raise unknown_name("role", role, PLURALS)
    return role


Role = Annotated[str, AfterValidator(_known_role)]


class Selection(Operation):
    """The base of the questions that select nodes.

    It selects the nodes of one role (a MALT entity kind, such as `EK_PORT`) that are under any of the nodes `scopes`,
    are not under `excluded`, and have at least the capacity `floor`, in bits per second.
    """

    roles: ClassVar[tuple[str, ...]]
    """The roles that it may ask about. They are drawn evenly, so a repeated role is likelier."""
    sizes: ClassVar[range]
    """How many nodes the selection may hold."""

    scopes: tuple[str, ...]
    role: Role
    excluded: str | None = None
    floor: int = 0

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick a role and scopes, and perhaps an exclusion and a floor, that select an allowed number of nodes."""
        fabric, role = sampler.fabric, sampler.rng.choice(cls.roles)
        # Mostly several scopes: on a uniform fabric, one alone has only a handful of possible answers.
        candidates = (scope for scope in (sampler.elsewhere() for _ in range(12)) if fabric.under(scope, role))
        others = list(itertools.islice(candidates, sampler.rng.randint(1, 4) if sampler.chance(0.92) else 0))
        scopes = tuple(dict.fromkeys([sampler.scope(whole_fabric=False), *others]))
        members = [fabric.under(scope, role) for scope in scopes]
        found = set().union(*members)
        if not all(members) or (others and len(found) == max(map(len, members))):
            return None  # A scope has nothing to give, or one covers all the others.
        excluded, floor = None, 0
        if sampler.chance(0.4):
            excluded = sampler.rng.choice(sampler.containers(sampler.rng.choice(sampler.rng.choice(members))))
            found -= set(fabric.under(excluded, role))
            if not all(found.intersection(names) for names in members):
                return None
        if sampler.chance(0.5):
            capacities = list(map(fabric.capacity, found))
            floor = sampler.rng.choice(sorted(set(capacities))[1:] or [0])
            found = {name for name, capacity in zip(found, capacities, strict=True) if capacity >= floor}
        return cls(scopes=scopes, role=role, excluded=excluded, floor=floor) if len(found) in cls.sizes else None

    def slots(self) -> dict[str, str]:
        floor = f" with a capacity of at least {rate(self.floor)}" if self.floor else ""
        exception = f" (leaving out those under {quoted(self.excluded)})" if self.excluded else ""
        return {"things": PLURALS[self.role] + floor, "scopes": names(self.scopes, "or") + exception}

    def _select(self, fabric: Fabric) -> list[str]:
        """Return the selected nodes."""
        found = dict.fromkeys(name for scope in self.scopes for name in fabric.under(scope, self.role))
        excluded = set(fabric.under(self.excluded, self.role) if self.excluded else ())
        return [name for name in found if name not in excluded and fabric.capacity(name) >= self.floor]

    def _selection_code(self) -> str:
        """Return code that puts the selected nodes in the set `found`."""
        code = f'found = {{node for scope in {names_code(self.scopes)} for node in under(scope, "{self.role}")}}\n'
        if self.excluded:
            code += f'found -= set(under({quoted(self.excluded)}, "{self.role}"))\n'
        if self.floor:
            measure = "speed" if self.role == PORT else "capacity"
            code += f"found = {{node for node in found if {measure}(node) >= {rate_code(self.floor)}}}\n"
        return code


class Count(Selection):
    """Count the ports or switches in parts of the fabric."""

    kind: str = "count"
    family = "question"
    phrasings = (
        "How many {things} are under {scopes}? Submit the number.",
        "Count the {things} that lie under {scopes}, and submit the count.",
        "Looking under {scopes}, what is the number of {things}? Submit it.",
    )
    roles = (PORT, PORT, SWITCH)
    sizes = range(3, 10**6)

    def answer(self, fabric: Fabric) -> Number:
        return Number(len(self._select(fabric)))

    def code(self) -> str:
        return self._selection_code() + "submit(len(found))"


class List(Selection):
    """List the ports, switches or blocks in parts of the fabric."""

    kind: str = "list"
    family = "question"
    phrasings = (
        "List the {things} under {scopes}. Submit their names.",
        "Which {things} lie under {scopes}? Submit a list of names.",
        "Looking under {scopes}, name all the {things}. Submit them as a list.",
    )
    roles = (PORT, PORT, PORT, SWITCH, SWITCH, SWITCH, AGG_BLOCK)
    sizes = range(2, 101)

    def answer(self, fabric: Fabric) -> Names:
        return Names(frozenset(self._select(fabric)))

    def code(self) -> str:
        return self._selection_code() + "submit(sorted(found))"


class Rank(Operation):
    """Rank switches, blocks or a list of nodes by capacity."""

    kind: str = "rank"
    family = "question"
    phrasings = (
        "Rank {candidates} by capacity, {first} first. Submit {wanted}.",
        "Sort {candidates} from the {first} capacity to the {last}, and submit {wanted}.",
        "With the {first} capacity at the top, how do {candidates} rank? Submit {wanted}.",
    )

    nodes: tuple[str, ...]
    """The nodes to rank. If `role` is set, this is one node, and those of that role under it are ranked."""
    role: Role | None
    top: int | None
    descending: bool

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick nodes to rank, whose right order differs from that of their names and from that of the fabric."""
        role = sampler.rng.choice((SWITCH, SWITCH, AGG_BLOCK, None))
        nodes = [sampler.scope(whole_fabric=role == AGG_BLOCK)]
        if role is None:
            nodes = list(dict.fromkeys([*nodes, *(sampler.elsewhere() for _ in range(sampler.rng.randint(3, 7)))]))
            sampler.rng.shuffle(nodes)
        candidates = sampler.fabric.under(nodes[0], role) if role else nodes
        if not 4 <= len(candidates) <= 500:
            return None
        cut = len(candidates) > 12 or sampler.chance(0.3)
        top = sampler.rng.randint(3, min(8, len(candidates) - 1)) if cut else None
        rank = cls(nodes=tuple(nodes), role=role, top=top, descending=sampler.chance(0.7))
        ranking = rank.answer(sampler.fabric)
        # Refuse a ranking that an order which ignores capacity would get right, through ties or by luck.
        lazy_orders = (candidates, candidates[::-1], sorted(candidates), sorted(candidates, reverse=True))
        distinct = {ranking.values[name] for name in ranking.example()}
        if len(distinct) < 3 or any(ranking.accepts(order[: ranking.length]) for order in lazy_orders):
            return None
        return rank

    def slots(self) -> dict[str, str]:
        first, last = ("highest", "lowest") if self.descending else ("lowest", "highest")
        candidates = f"the {PLURALS[self.role]} under {quoted(self.nodes[0])}" if self.role else names(self.nodes)
        wanted = f"the first {self.top} names in order" if self.top else "all the names in order"
        return {"candidates": candidates, "first": first, "last": last, "wanted": wanted}

    def answer(self, fabric: Fabric) -> Ranking:
        candidates = fabric.under(self.nodes[0], self.role) if self.role else self.nodes
        values = {name: fabric.capacity(name) for name in candidates}
        return Ranking(values, self.top or len(values), self.descending)

    def code(self) -> str:
        candidates = f'under({quoted(self.nodes[0])}, "{self.role}")' if self.role else names_code(self.nodes)
        cut = f"[:{self.top}]" if self.top else ""
        order = ", reverse=True" if self.descending else ""
        return f"ranking = sorted({candidates}, key=capacity{order})\nsubmit(ranking{cut})"
