"""Sampling incidents: first the leading kind, then clusters until it fits into one, and at level 3 further kinds."""

import itertools
import random
from collections.abc import Iterable, Sequence

from netarena_gym.envs.k8s.model.application import Application
from netarena_gym.envs.k8s_incident.answers import true_names
from netarena_gym.envs.k8s_incident.faults import CATALOG, V0_KINDS
from netarena_gym.envs.k8s_incident.faults.base import ClusterScene
from netarena_gym.envs.k8s_incident.faults.no_repair import denied_calls
from netarena_gym.envs.k8s_incident.grading.settings import count_changed
from netarena_gym.envs.k8s_incident.model.objects import ConfigMap, key_of, reference_to
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot
from netarena_gym.envs.k8s_incident.options import ResolvedOptions
from netarena_gym.envs.k8s_incident.site import documents
from netarena_gym.envs.k8s_incident.site.clauses import AccessClauses
from netarena_gym.envs.k8s_incident.site.generated import generated_site
from netarena_gym.envs.k8s_incident.site.layout import sample_layout
from netarena_gym.envs.k8s_incident.site.own import own_site
from netarena_gym.envs.k8s_incident.task import ClusterFault, DeniedUse, K8sIncidentTask
from netarena_gym.envs.linux.sampling import DoesNotApplyError, TaskGenerator
from netarena_gym.envs.tickets.report import RootCause, TrueAnswer

CHANGE_BUDGETS = {1: 12, 2: 12, 3: 30}
"""By level, so that it tells nothing of the faults. With 30, rewriting whole policies would repair a single fault."""

_MAX_NEEDED_CHANGES = {1: 8, 2: 8, 3: 22}  # The rest of the budget is left for other repairs than the oracle's.
_OUTCOME_WEIGHTS = {"fixed": 12, "no_fault": 3, "escalate": 1}  # At levels 1 and 2. Level 3 always needs a repair.
_FURTHER_KINDS = ("trap", "any", "silent", "silent", "silent")
"""The sorts of kind that join a trap at level 3. All but the first are of level 2. Silent ones go unreported."""
_MAX_PROPOSALS, _MAX_KINDS_TRIED = 6, 4
_CHANCE_OF_A_GROUNDLESS_COMPLAINT = 0.3


class ClusterGenerator(TaskGenerator[K8sIncidentTask, ResolvedOptions]):
    """One candidate cluster. Only its features are sampled until they give the wanted split."""

    networks_for_one_choice_of_kinds = 20
    networks_to_show_feasible = 200

    def __init__(self, rng: random.Random, level: int, options: ResolvedOptions) -> None:
        self._rng, self._level, self._options = rng, level, options
        self._layout = sample_layout(rng, level, options.services)
        self._faults: list[ClusterFault] = []
        self._denied: DeniedUse | None = None

    @staticmethod
    def choose_kinds(rng: random.Random, level: int, wanted: Sequence[str] | None) -> list[str]:
        """Sample the outcome, and then the leading kind."""
        pool = [name for name in wanted or V0_KINDS if CATALOG[name].level == level]
        outcomes = sorted({CATALOG[name].outcome for name in pool})
        outcome = rng.choices(outcomes, [_OUTCOME_WEIGHTS[each] for each in outcomes])[0]
        return _by_weight(rng, (name for name in pool if CATALOG[name].outcome == outcome))[:1]

    def structure(self, kinds: Sequence[str]) -> object:
        """Return the structure that a task with this leading kind will have."""
        return [self._outline, *kinds]

    def task(self, kinds: Sequence[str]) -> K8sIncidentTask:
        """Build the cluster and place the kinds in it, or raise `DoesNotApplyError`."""
        rng, own = self._rng, self._options.application
        site = (
            own_site(rng, self._layout, Application.model_validate_json(own))
            if own
            else generated_site(rng, self._layout)
        )
        scene, quiet = ClusterScene(rng, site), []
        if not self._place(scene, kinds[0]):
            raise DoesNotApplyError
        for sort in _FURTHER_KINDS if self._level == 3 else ():
            kinds = [*kinds, *(placed := self._place_another(scene, sort, kinds))]
            quiet += placed if sort == "silent" else []
        if (order := scene.simulator.safe_order(self._faults)) is None:
            raise DoesNotApplyError
        if self._level == 3 and rng.random() < _CHANCE_OF_A_GROUNDLESS_COMPLAINT:
            self._denied = next(denied_calls(scene, scene.deployments()), None)
        clauses = AccessClauses(rng, site, scene.simulator.access)
        return K8sIncidentTask(
            level=self._level,
            kinds=tuple(kinds),
            outline=self._outline,
            site=site,
            faults=tuple(order),
            denied=self._denied,
            unreported=tuple(quiet),
            documents={
                "inventory": documents.inventory(site),
                "design": documents.design(site, scene.simulator.access),
                "policy": clauses.text,
                "changes": documents.change_log(rng, site, [each for each in order if each.kind not in quiet]),
            },
            answer=self._answer(scene, kinds[0], clauses),
            ticket_seed=rng.getrandbits(32),
        )

    @property
    def _outline(self) -> str:
        """The features that decide the split. A user's application leaves only the style of its addresses to chance."""
        return f"own application, {self._layout.config} config" if self._options.application else self._layout.outline

    def _place_another(self, scene: ClusterScene, sort: str, placed: Sequence[str]) -> list[str]:
        """Place one more kind of a sort, and return its name. There may be none that fits."""
        fitting = (
            name
            for name in self._options.kinds or V0_KINDS
            if (CATALOG[name].level, CATALOG[name].outcome) == (3 if sort == "trap" else 2, "fixed")
            and name not in placed
            if CATALOG[name].is_silent == (sort == "silent")
        )
        tried = _by_weight(self._rng, fitting)[:_MAX_KINDS_TRIED]
        return next(([name] for name in tried if self._place(scene, name)), [])

    def _place(self, scene: ClusterScene, name: str) -> bool:
        """Try a few of a kind's proposals, and return whether one has been taken."""
        for proposal in itertools.islice(CATALOG[name]().propose(scene), _MAX_PROPOSALS):
            if isinstance(proposal, DeniedUse):
                self._denied = proposal
                return True
            faults = [proposal] if isinstance(proposal, ClusterFault) else proposal
            if self._fits(scene, name, faults):
                self._faults += [fault.model_copy(update={"kind": name}) for fault in faults]
                return True
        return False

    def _fits(self, scene: ClusterScene, name: str, faults: Sequence[ClusterFault]) -> bool:
        """Return whether some faults have objects of their own, keep within the budget, and each break an intent."""
        kind, together = CATALOG[name], [*self._faults, *faults]
        # Stale Pods would be replaced by any repair of their Deployment, perhaps before the new ones can work.
        stale = (e for e in together if e.seen_in == "pods" and isinstance(e.target, ConfigMap))
        places = [reference_to(fault.target) for fault in together]
        places += [("deployments", key) for fault in stale for key in scene.site.restarts_for(fault)]
        if len(set(places)) < len(places):
            return False
        if any(
            scene.site.is_ours(key_of(e.target)) != (kind.outcome == "fixed") or (e.right == e.wrong and not e.held)
            for e in faults
        ):
            return False
        broken = ClusterSnapshot(scene.site.with_faults(together).cluster)
        if count_changed(broken, ClusterSnapshot(scene.cluster)) > _MAX_NEEDED_CHANGES[self._level]:
            return False
        return kind.is_sure or all(e.seen_in == "store" or scene.simulator.failing_with([e]) for e in faults)

    def _answer(self, scene: ClusterScene, kind: str, clauses: AccessClauses) -> TrueAnswer:
        """Return the right report."""
        if self._denied and not self._faults:
            numbers = clauses.denying(self._denied.source, self._denied.target)
            return TrueAnswer(outcome="no_fault", causes=(tuple(RootCause(clause=number) for number in numbers),))
        causes = dict.fromkeys(true_names(scene.site, fault) for fault in self._faults)
        return TrueAnswer(outcome=CATALOG[kind].outcome, causes=tuple(causes))


class OwnClusterGenerator(ClusterGenerator):
    """The generator for a user's application. That hardly varies, so many kinds are tried, and each only briefly."""

    networks_for_one_choice_of_kinds = 2
    networks_to_show_feasible = 200


def _by_weight(rng: random.Random, kinds: Iterable[str]) -> list[str]:
    """Return some kinds in a random order, in which those of a high weight tend to come first."""
    return sorted(kinds, key=lambda name: rng.expovariate(CATALOG[name].weight))
