"""The base of the kinds of incident, and `Scene`, through which a kind changes a healthy site."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypeVar

from netarena_gym.core.catalog import Catalog
from netarena_gym.envs.incident.intents import Usage
from netarena_gym.envs.incident.site.plan import SitePlan
from netarena_gym.envs.incident.task import InjectedFault, RepairPhase
from netarena_gym.envs.linux.faults import BaseFault
from netarena_gym.envs.linux.sampling import DoesNotApplyError, pick
from netarena_gym.envs.tickets.report import TicketOutcome

T = TypeVar("T")
CATALOG: Catalog["IncidentFault"] = Catalog()


class Scene:
    """A healthy site, and the faults that have been placed in it so far. A kind adds only harmless lines to the site.

    Attributes:
        plan: the site.
        kind: the name of the kind that is being placed.
        refused: traffic that the policy denies, and that the ticket is to complain of.
    """

    def __init__(self, plan: SitePlan) -> None:
        self.plan, self.rng = plan, plan.rng
        self.faults: list[InjectedFault] = []
        self.kind = ""
        self.refused: Usage | None = None
        self._reserved: dict[str, str] = {}
        self._without_a_place: set[str] = set()

    def pick(self, choices: Iterable[T]) -> T:
        """Make a seeded choice. If there is nothing to choose from, the kind is tried on another site."""
        return pick(self.rng, choices)

    def first(self, choices: Iterable[T]) -> T:
        """Take the first of some choices that are costly to find. If there is none, act as `pick()` does."""
        return self.pick(itertools.islice(choices, 1))

    def first_in_the_site(self, choices: Iterable[T]) -> T:
        """Do as `first()` with all of a kind's places in the site. If it has none, later tries do not search again."""
        self.require(self.kind not in self._without_a_place)
        self._without_a_place.add(self.kind)
        found = self.first(choices)
        self._without_a_place.remove(self.kind)
        return found

    def reserve(self, subnet: str) -> None:
        """Give up if another kind has made the traffic into a subnet depend on the order of repairs."""
        placed = {fault.kind for fault in self.faults} - {self.kind}
        self.require(self._reserved.get(subnet) not in placed)
        self._reserved[subnet] = self.kind

    def require(self, condition: object) -> None:
        """Give up on this site unless it meets a condition."""
        if not condition:
            raise DoesNotApplyError

    def inject(
        self,
        node: str,
        category: str,
        *,
        wrong: Sequence[Any] = (),
        right: Sequence[Any] = (),
        phase: RepairPhase = RepairPhase.RESTORE,
        **fields: Any,
    ) -> None:
        """Record a cause: a node has the `wrong` items in place of the `right` ones. See `InjectedFault` for `fields`.

        Two causes never share a layer of a node, so that each can be seen to be gone.
        """
        fields["may_stay"] = fields.get("may_stay") or not wrong
        self.require(all(item in self.plan.items[node] for item in right))
        self.require((wrong or right) and not any(item in self.plan.items[node] for item in wrong))
        fault = InjectedFault(
            kind=self.kind, node=node, category=category, added=(*wrong,), removed=(*right,), phase=phase, **fields
        )
        self.require(all((other.node, other.layer) != (node, fault.layer) for other in self.faults))
        self.faults.append(fault)

    def alter(self, node: str, category: str, item: Any, changes: dict[str, Any], **fields: Any) -> None:
        """Record a cause that is one item with other values in some of its fields."""
        self.inject(node, category, wrong=[item.model_copy(update=changes)], right=[item], **fields)


class IncidentFault(BaseFault[Scene]):
    """A kind of incident. Subclass it with `name=`, sum the kind up in the docstring, and write `inject(self, scene)`.

    No simulator checks a placement, so `inject()` must pick a place where its fault is sure to break an intent.

    Attributes:
        level: the level whose tasks it makes up. Those of level 3 also have kinds of level 2.
        needs: the features that a site must have for it: see `SiteLayout.features`.
        weight: how often it is chosen, against the others of its level. It is higher if the kind is hard to find,
            or fits few sites.
        is_quiet: whether it is on a host and spoils few uses, so that it can go unreported at level 3.
        is_guessable: whether blindly writing what the documents say of the ticket's nodes repairs it. Such a kind is
            seldom a task's only one.
        outcome: the right outcome of a task with this kind.
    """

    catalog = CATALOG
    level: ClassVar[int] = 2
    needs: ClassVar[tuple[str, ...]] = ()
    weight: ClassVar[int] = 1
    is_quiet: ClassVar[bool] = False
    is_guessable: ClassVar[bool] = False
    outcome: ClassVar[TicketOutcome] = "fixed"
