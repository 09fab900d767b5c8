"""Sampling incidents: first the leading kind, then sites until it fits into one, and at level 3 further kinds."""

import contextlib
import random
from collections.abc import Iterable, Sequence

from netarena_gym.envs.incident.faults import CATALOG, V0_KINDS
from netarena_gym.envs.incident.faults.base import Scene
from netarena_gym.envs.incident.faults.no_repair import denied_usages
from netarena_gym.envs.incident.faults.places import real_ends
from netarena_gym.envs.incident.intents import Entrance, SiteIntents
from netarena_gym.envs.incident.options import IncidentOptions
from netarena_gym.envs.incident.site.build import build_site
from netarena_gym.envs.incident.site.documents import write_documents
from netarena_gym.envs.incident.site.layout import sample_layout
from netarena_gym.envs.incident.site.plan import SitePlan
from netarena_gym.envs.incident.task import IncidentTask, InjectedFault, SiteNode, composition
from netarena_gym.envs.linux.sampling import DoesNotApplyError, TaskGenerator
from netarena_gym.envs.tickets.report import RootCause, TrueAnswer
from netarena_gym.netmodel.settings import Address

CHANGE_BUDGET = 20
"""The same for every task, so that it tells nothing of the faults or the level."""

_SPARE_CHANGES = 6
_OUTCOME_WEIGHTS = {"fixed": 12, "no_fault": 3, "escalate": 1}  # At levels 1 and 2. Level 3 always needs a repair.
_FURTHER_KINDS = ((3, False), (3, False), (2, False), (2, True), (2, True))
"""The level of each kind that joins a trap, and whether it is a quiet one."""
_WEIGHT_OF_A_GUESSABLE_TASK = 0.3
_PLACEMENTS = 4
_LARGE_SITE, _LARGE_SITES_TRIED = 50, 10
_CHANCE_OF_A_GROUNDLESS_COMPLAINT = 0.3


class IncidentGenerator(TaskGenerator[IncidentTask, IncidentOptions]):
    """One candidate site. Only its features are sampled until they suit the leading kind."""

    networks_for_one_choice_of_kinds = 60
    networks_to_show_feasible = 600

    def __init__(self, rng: random.Random, level: int, options: IncidentOptions) -> None:
        self.rng, self.level, self.options = rng, level, options
        self.layout = sample_layout(rng, options.site, options.nodes)
        if isinstance(options.topology, tuple):
            self.layout.adopt(options.topology)

    @staticmethod
    def choose_kinds(rng: random.Random, level: int, wanted: Sequence[str] | None) -> list[str]:
        """Sample the leading kind. At level 3 it is a trap, unless the user has named none."""
        pool = [name for name in wanted or V0_KINDS if CATALOG[name].level == level]
        if level == 3:
            return _by_weight(rng, [name for name in pool if CATALOG[name].family == "trap"] or pool)[:1]
        outcomes = sorted({CATALOG[name].outcome for name in pool})
        outcome = rng.choices(outcomes, [_OUTCOME_WEIGHTS[each] for each in outcomes])[0] if pool else None
        return _by_weight(rng, (name for name in pool if CATALOG[name].outcome == outcome), is_alone=True)[:1]

    @classmethod
    def tries_for_one_choice(cls, options: IncidentOptions) -> int:
        """Try few large sites. They are slow to build, and so much alike that a kind fits most of them or none."""
        return _LARGE_SITES_TRIED if (options.nodes or 0) > _LARGE_SITE else super().tries_for_one_choice(options)

    def structure(self, kinds: Sequence[str]) -> object:
        """Return the structure that a task with this leading kind will have."""
        return composition(self.layout.outline, tuple(kinds))

    def task(self, kinds: Sequence[str]) -> IncidentTask:
        """Build the site and place the kinds in it, or raise `DoesNotApplyError`."""
        if not kinds or not self.layout.features.issuperset(CATALOG[kinds[0]].needs):
            raise DoesNotApplyError
        plan = build_site(self.rng, self.layout)
        scene = Scene(plan)
        scene.require(_place(scene, kinds[0]))
        for level, is_quiet in _FURTHER_KINDS if self.level == 3 else ():
            kinds = [*kinds, *self._place_another(scene, level, is_quiet, kinds)]
        answer = _answer(scene, kinds)
        quiet = [fault for fault in scene.faults if self.level == 3 and CATALOG[fault.kind].is_quiet]
        if self.level == 3 and self.rng.random() < _CHANCE_OF_A_GROUNDLESS_COMPLAINT:
            scene.refused = self.rng.choice([*denied_usages(scene, by_exception=self.rng.random() < 0.5)] or [None])
        return IncidentTask(
            level=self.level,
            kinds=tuple(kinds),
            shape=self.layout.shape,
            outline=self.layout.outline,
            segments=tuple(plan.segments),
            tunnels=tuple(link.name for link in plan.links if link.medium == "tunnel"),
            inventory=_inventory(plan),
            healthy={node: tuple(plan.items[node]) for node in plan.nodes},
            intents=_intents(plan),
            faults=tuple(sorted(scene.faults, key=lambda fault: fault.phase)),
            refused=scene.refused,
            documents=write_documents(
                plan, [(fault.node, fault.category) for fault in scene.faults if fault not in quiet]
            ),
            answer=answer,
            unreported=tuple(node for fault in quiet for node in _affected_hosts(plan, fault)),
            ticket_seed=self.rng.getrandbits(32),
        )

    def _place_another(self, scene: Scene, level: int, is_quiet: bool, placed: Sequence[str]) -> list[str]:
        """Place one more kind of a level, and return its name. There may be none that fits."""
        features = self.layout.features
        fitting = (
            name
            for name in self.options.kinds or V0_KINDS
            if (CATALOG[name].level, CATALOG[name].outcome) == (level, "fixed") and name not in placed
            if features.issuperset(CATALOG[name].needs) and CATALOG[name].is_quiet == is_quiet
        )
        return next(([name] for name in _by_weight(self.rng, fitting) if _place(scene, name)), [])


def _by_weight(rng: random.Random, kinds: Iterable[str], is_alone: bool = False) -> list[str]:
    """Return some kinds in a random order, in which those of a high weight tend to come first."""
    factor = _WEIGHT_OF_A_GUESSABLE_TASK if is_alone else 1
    weights = {name: CATALOG[name].weight * (factor if CATALOG[name].is_guessable else 1) for name in kinds}
    return sorted(weights, key=lambda name: rng.expovariate(weights[name]))


def _place(scene: Scene, kind: str) -> bool:
    """Let a kind try a few places in the site, and return whether it has found one within the change budget."""
    scene.kind, placed = kind, len(scene.faults)
    for _ in range(_PLACEMENTS):
        with contextlib.suppress(DoesNotApplyError):
            CATALOG[kind]().inject(scene)
            scene.require(not (placed and _may_reroute(scene.plan, scene.faults[placed:])))
            if sum(max(len(e.added), len(e.removed)) for e in scene.faults) <= CHANGE_BUDGET - _SPARE_CHANGES:
                return True
        del scene.faults[placed:]
    return False


def _may_reroute(plan: SitePlan, faults: Sequence[InjectedFault]) -> bool:
    """Return whether faults may take a link of a user's topology out of OSPF. Such a one joins no other fault.

    Traffic would go round the link, and perhaps round the rules on its way, so the phases would give no safe order.
    """
    cables = {port.dev for link in plan.links if link.medium == "cable" for port in link.segment.ports}
    items = (item for e in faults if e.category in ("ospf", "interface", "address") for item in (*e.added, *e.removed))
    return bool(plan.layout.topology) and any(getattr(item, "dev", None) in cables for item in items)


def _answer(scene: Scene, kinds: Sequence[str]) -> TrueAnswer:
    """Return the right report on a site with its faults."""
    if not scene.faults and scene.refused:
        clause = scene.plan.policy.clause_for(*real_ends(scene.plan, scene.refused))
        return TrueAnswer(outcome="no_fault", causes=((RootCause(clause=clause),),))
    names = (((fault.node, fault.category), *fault.also) for fault in scene.faults)
    causes = (tuple(RootCause(node=node, category=category) for node, category in own) for own in names)
    return TrueAnswer(outcome=CATALOG[kinds[0]].outcome, causes=tuple(dict.fromkeys(causes)))


def _affected_hosts(plan: SitePlan, fault: InjectedFault) -> list[str]:
    """Return the host that has a quiet fault, with any whose address it has taken."""
    taken = {item.cidr.partition("/")[0] for item in fault.added if isinstance(item, Address)}
    return [host.name for host in plan.hosts if host.name == fault.node or host.address in taken]


def _inventory(plan: SitePlan) -> dict[str, SiteNode]:
    """Return what a task keeps of each node."""
    return {
        name: SiteNode(
            role=node.lan.role if node.lan else "router",
            addresses=node.addresses,
            subnets=node.lan.prefixes if node.lan else (),
            services=node.services,
            is_foreign=node.is_foreign,
        )
        for name, node in plan.nodes.items()
    }


def _intents(plan: SitePlan) -> SiteIntents:
    """Return all that is graded in a site."""
    lines = (link.segment.ports for link in plan.links if link.medium == "provider's line")
    return SiteIntents(
        policy=plan.policy,
        publications=tuple(plan.publications),
        usages=tuple(plan.usages),
        lookups=tuple(plan.lookups),
        adjacencies=tuple(plan.adjacencies),
        entrances=tuple(Entrance(provider=a.node, address=b.address) for a, b in lines if b.node in plan.routers),
        public_block=plan.public_block,
        standby_links=tuple(link.name for link in plan.links if link.is_standby),
        redundant_links=tuple(link.name for link in plan.links if link.is_redundant),
    )
