"""`NetArena/CapacityPlanning-v0`: a request in words about a datacenter topology, answered with Python."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from pydantic import field_validator, model_validator

from netarena_gym.core.checks import Verdict
from netarena_gym.core.diagram import Diagram
from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.files import user_path
from netarena_gym.core.options import Count, Options
from netarena_gym.core.plan import PlannedAction
from netarena_gym.core.world import Command
from netarena_gym.envs.capacity import actions, picture, prompt
from netarena_gym.envs.capacity.generator import candidates
from netarena_gym.envs.capacity.operations import CATALOG, V0_KINDS
from netarena_gym.envs.capacity.oracle import plan, solve
from netarena_gym.envs.capacity.schema import MAX_NODES, MIN_NODES
from netarena_gym.envs.capacity.task import CapacityTask
from netarena_gym.envs.capacity.topology import Generated, Packed
from netarena_gym.envs.capacity.world import CapacityWorld

_DEFAULT_SIZES = (300, 1500)


class CapacityOptions(Options):
    """The options of capacity planning, beyond those of every environment."""

    scale: Count | None = None
    """The number of nodes in a generated fabric. By default it varies with the seed."""
    model: Path | None = None
    """A MALT text file, to use in place of generated fabrics."""

    @field_validator("scale")
    @classmethod
    def _within_bounds(cls, scale: int | None) -> int | None:
        """Refuse a number of nodes outside the supported range."""
        if scale is not None and not MIN_NODES <= scale <= MAX_NODES:
            raise ValueError(f"this is the number of nodes; choose from {MIN_NODES} to {MAX_NODES}")
        return scale

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        """Refuse `scale` together with `model`."""
        if self.scale is not None and self.model is not None:
            raise ValueError("give the option scale or the option model, not both: a model has its own size")
        return self


class CapacityEnv(NetArenaEnv[CapacityTask, CapacityOptions]):
    """The capacity planning environment.

    An action is Python with `graph`, `nx` and `submit(answer)` in scope. Submitting ends the episode.
    """

    task_type = CapacityTask
    options_type = CapacityOptions
    catalog = CATALOG
    action_format = prompt.ACTION_FORMAT
    idle_action = "print(graph)"

    def _candidates(self, rng: random.Random, level: int, options: CapacityOptions) -> Iterator[CapacityTask]:
        """Yield tasks of this level, on the user's model or on generated fabrics."""

        def draw_topology() -> Generated | Packed:
            """Return the topology in the user's model file, or else a random seed and size to generate one."""
            if options.model is not None:
                return Packed.from_file(user_path(options.model))
            return Generated(seed=rng.getrandbits(48), nodes=options.scale or rng.randint(*_DEFAULT_SIZES))

        return candidates(rng, level, options.kinds or V0_KINDS, draw_topology)

    def _make_world(self) -> CapacityWorld:
        """Start the emulator that runs the agent's commands."""
        return CapacityWorld()

    def _parse(self, text: str) -> list[Command]:
        """Return the commands in one piece of a reply."""
        return actions.parse(text)

    def _brief(self, verdict: Verdict) -> str:
        """Return the first observation, which is the agent's whole prompt."""
        return prompt.brief(self.task, self.max_steps)

    def _status(self, before: Verdict, after: Verdict) -> str:
        """Say whether the request is met once the agent has submitted, and nothing before."""
        if not after.submitted:
            return ""
        return "Submitted: the request is not met." if after.failing else "Submitted: the request is met."

    def _solve(self) -> list[str]:
        """Return the oracle's actions."""
        return solve(self.task)

    def _plan(self, rng: random.Random | None) -> list[PlannedAction]:
        """Return the oracle's actions with their reasons, varied by `rng`."""
        return plan(self.task, rng)

    def _vertices_of(self, nodes: Sequence[str]) -> set[str]:
        """Return the vertices that stand for these nodes in the fabric's outline, which has no ports."""
        return picture.nearest_vertices(self.task, self.diagram(), nodes)

    def _diagram(self, verdict: Verdict) -> Diagram:
        """Return the fabric's outline, with the nodes that break a safety rule marked."""
        breaches = self._world.breaches if isinstance(self._world, CapacityWorld) else []
        return picture.diagram(self.task, [breach.node for breach in breaches])

    def _overview(self, verdict: Verdict) -> str:
        """Return the fabric's node counts, the request and the state of the submission, as text."""
        state = self._status(verdict, verdict) or "Not submitted yet."
        return f"{picture.node_counts(self.task)}\n{prompt.request(self.task)}\n{state}"
