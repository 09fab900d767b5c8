"""Generating tasks by rejection sampling: choose the kinds, then sample networks until the kinds fit into one."""

import contextlib
import functools
import itertools
import random
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Generic, TypeVar

from netarena_gym.core.options import OptionsT
from netarena_gym.core.task import split_of
from netarena_gym.core.world import TaskT
from netarena_gym.envs.linux.blueprint import Blueprint
from netarena_gym.envs.linux.cabling import draw_cabling
from netarena_gym.envs.linux.decoys import add_decoys
from netarena_gym.envs.linux.options import SizeOptions
from netarena_gym.envs.linux.policy import SecurityPolicy
from netarena_gym.envs.linux.quarantine import quarantine

T = TypeVar("T")

_MAX_NETWORKS = 20_000
_ADMIT_EVERY_TASK = ("level", "split", "max_steps", "strict")


class DoesNotApplyError(Exception):
    """A kind cannot be placed here, so the generator tries another place or another network."""


def pick(rng: random.Random, choices: Iterable[T]) -> T:
    """Return a random one of `choices`, or raise `DoesNotApplyError` if there is none."""
    if candidates := list(choices):
        return rng.choice(candidates)
    raise DoesNotApplyError


def draw_kinds(rng: random.Random, count: int, wanted: Sequence[str] | None, weights: Mapping[str, int]) -> list[str]:
    """Sample `count` kinds from those that the user `wanted`, or else from the defaults by their `weights`."""
    if wanted is None:
        return rng.sample(list(weights), count, counts=weights.values())
    return rng.sample(wanted, count) if len(wanted) >= count else rng.choices(wanted, k=count)


class TaskGenerator(ABC, Generic[TaskT, OptionsT]):
    """The base of task generators. `tasks()` does the sampling, and each instance is one candidate network."""

    networks_for_one_choice_of_kinds = 12
    networks_to_show_feasible = 120

    @abstractmethod
    def __init__(self, rng: random.Random, level: int, options: OptionsT) -> None:
        """Sample a healthy network."""

    @staticmethod
    @abstractmethod
    def choose_kinds(rng: random.Random, level: int, wanted: Sequence[str] | None) -> list[str]:
        """Sample the kinds of one task of this level."""

    @abstractmethod
    def structure(self, kinds: Sequence[str]) -> object:
        """Return the structure that the task will have, which tells its split before any kind is placed."""

    @abstractmethod
    def task(self, kinds: Sequence[str]) -> TaskT:
        """Place the kinds in this network and return the task, or raise `DoesNotApplyError`."""

    @classmethod
    def tasks(cls, rng: random.Random, level: int, options: OptionsT, code: Hashable = None) -> Iterator[TaskT]:
        """Yield tasks of the wanted level and split.

        `code` holds the classes of the kinds in `options`, so that a kind which is defined again is tried anew.
        """
        narrowed = any(value is not None for name, value in options if name not in _ADMIT_EVERY_TASK)
        if not narrowed or cls._is_feasible(level, options, code):
            yield from cls._attempts(rng, level, options, _MAX_NETWORKS)

    @classmethod
    def tries_for_one_choice(cls, options: OptionsT) -> int:
        """Return how many networks one choice of kinds is tried on."""
        return cls.networks_for_one_choice_of_kinds

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def _is_feasible(cls, level: int, options: OptionsT, code: Hashable) -> bool:
        """Return whether these options admit any task of this level.

        The answer is cached and depends on no seed, so a level that the options rule out does not slow every reset.
        """
        return any(cls._attempts(random.Random(0), level, options, cls.networks_to_show_feasible))

    @classmethod
    def _attempts(cls, rng: random.Random, level: int, options: OptionsT, networks: int) -> Iterator[TaskT]:
        """Yield the tasks that result from trying about `networks` candidate networks.

        One choice of kinds is tried on several networks, so that kinds which need a rare network are not rare
        themselves.
        """
        tries = cls.tries_for_one_choice(options)
        for _ in range(networks // tries):
            kinds = cls.choose_kinds(rng, level, options.kinds)
            candidates = (cls(rng, level, options) for _ in range(10 * tries))
            in_split = (candidate for candidate in candidates if split_of(candidate.structure(kinds)) == options.split)
            for candidate in itertools.islice(in_split, tries):
                with contextlib.suppress(DoesNotApplyError):
                    yield candidate.task(kinds)


class StaticNetworkGenerator(TaskGenerator[TaskT, SizeOptions]):
    """A generator whose candidate networks have static routes, a security policy and decoys."""

    def __init__(self, rng: random.Random, level: int, options: SizeOptions) -> None:
        self.rng, self.level = rng, level
        self.plan = Blueprint(rng, draw_cabling(rng, level, options))
        quarantine(self.plan)
        self.policy = SecurityPolicy(self.plan)
        self.policy.write()
        add_decoys(self.plan)

    @classmethod
    def tasks(cls, rng: random.Random, level: int, options: SizeOptions, code: Hashable = None) -> Iterator[TaskT]:
        """Yield tasks of the wanted level and split. Level 3 has none on a single router."""
        return iter(()) if level == 3 and options.routers == 1 else super().tasks(rng, level, options, code)

    def look_only(self, changed: Set[str]) -> tuple[str, ...]:
        """Pick the read-only nodes: the outside's hosts, and one or two others that need no change."""
        outside = self.plan.cabling.outside
        foreign = {port.node for port in outside.hosts} if outside else set()
        others = [node for node in self.plan.added if node not in {"r0", "h1", *changed, *foreign}]
        chosen = foreign | set(self.rng.sample(others, min(len(others), self.rng.randint(1, 2))))
        return tuple(node for node in self.plan.added if node in chosen)
