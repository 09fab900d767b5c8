"""The task generator: it samples a working network, and then requests whose planned steps meet them safely."""

import itertools
import random
from collections.abc import Sequence

from netarena_gym.envs.buildout.operations import CATALOG, V0_KINDS
from netarena_gym.envs.buildout.planner import Planner
from netarena_gym.envs.buildout.simulator import CheckSimulator
from netarena_gym.envs.buildout.survey import MAX_TASK_SIZE, task_size
from netarena_gym.envs.buildout.task import BuildoutTask, ChangeRequest, structure
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.envs.linux.intents import Directory
from netarena_gym.envs.linux.sampling import DoesNotApplyError, StaticNetworkGenerator, draw_kinds


class BuildoutGenerator(StaticNetworkGenerator[BuildoutTask]):
    """One sampled network, on which requests of the chosen kinds are planned to make a task."""

    networks_for_one_choice_of_kinds = 40
    networks_to_show_feasible = 400

    @staticmethod
    def choose_kinds(rng: random.Random, level: int, wanted: Sequence[str] | None) -> list[str]:
        """Sample as many kinds as the level's number, and return them in the order in which they are planned."""
        return sorted(draw_kinds(rng, level, wanted, V0_KINDS), key=list(CATALOG).index)

    def structure(self, kinds: Sequence[str]) -> object:
        """Return the outline that decides the task's split: its kinds, its cabling and its policy."""
        return structure(self.plan.cabling.segments, self.plan.intents, kinds)

    def task(self, kinds: Sequence[str]) -> BuildoutTask:
        """Plan one request of each kind and return the task, or raise `DoesNotApplyError` if they do not fit."""
        if self.level == 3 and len(self.plan.cabling.routers) < 2:
            raise DoesNotApplyError
        planner = Planner(self.policy)
        for kind in kinds:
            CATALOG[kind](planner).generate()
        requests = sorted(planner.requests, key=lambda request: CATALOG[request.kind].phase)
        if _share_a_subject(requests) != (self.level == 3) or self._are_contradictory(requests):
            raise DoesNotApplyError
        task = BuildoutTask(
            level=self.level,
            kinds=tuple(kinds),
            shape=self.plan.cabling.shape,
            segments=tuple(self.plan.cabling.segments),
            start=planner.start,
            intents=tuple(self.plan.intents),
            requests=tuple(requests),
            look_only=self.look_only({step.node for request in requests for step in request.steps}),
            probe_seed=self.rng.getrandbits(53),
        )
        if task_size(task) > MAX_TASK_SIZE:
            raise DoesNotApplyError
        return task.model_copy(update={"requests": _verified_requests(task)})

    def _are_contradictory(self, requests: Sequence[ChangeRequest]) -> bool:
        """Return whether one request allows a flow that another blocks."""
        directory = Directory(self.plan.cabling.segments)
        asked = [{flow.name: flow.allowed for flow in directory.flows(request.asked)} for request in requests]
        pairs = itertools.combinations(asked, 2)
        return any(other.get(name, allowed) != allowed for one, other in pairs for name, allowed in one.items())


def _share_a_subject(requests: Sequence[ChangeRequest]) -> bool:
    """Return whether two requests name the same subnet, link or host. The outside does not count."""
    pairs = itertools.combinations(requests, 2)
    return any(set(one.concerns) & set(other.concerns) - {OUTSIDE} for one, other in pairs)


def _verified_requests(task: BuildoutTask) -> tuple[ChangeRequest, ...]:
    """Simulate every step, and return the requests without any steps that come after the task is solved.

    Raises:
        DoesNotApplyError: If a step is refused or loses a check, a request gains none, or a check fails in the end.
    """
    simulator = CheckSimulator(task)
    failing = simulator.failing()
    requests = []
    for request in task.requests:
        before, steps = failing, []
        for step in request.steps:
            if not failing:
                break
            if not simulator.accepts(step):
                raise DoesNotApplyError
            simulator.take(step)
            steps.append(step)
            failing, earlier = simulator.failing(), failing
            if not failing <= earlier:
                raise DoesNotApplyError
        if failing == before:
            raise DoesNotApplyError
        requests.append(request.model_copy(update={"steps": tuple(steps)}))
    if failing:
        raise DoesNotApplyError
    return tuple(requests)
