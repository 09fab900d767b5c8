"""Generating tasks: first a fabric, then a recipe (the sequence of kinds), then operations that fit both."""

import random
from collections.abc import Callable, Iterator, Sequence

from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.operations import CATALOG, Operation
from netarena_gym.envs.capacity.sampler import Sampler
from netarena_gym.envs.capacity.task import CapacityTask
from netarena_gym.envs.capacity.topology import Generated, Packed

_FABRICS_TRIED = 6
_CHAINS_TRIED = 6
_DRAWS_PER_RECIPE = 240
_QUESTIONS_PER_DRAW = 8
_SHARE_WITH_TWO_CHANGES = 0.3


def candidates(
    rng: random.Random, level: int, kinds: Sequence[str], draw_topology: Callable[[], Generated | Packed]
) -> Iterator[CapacityTask]:
    """Yield candidate tasks of one level, made of `kinds`, on the fabrics that `draw_topology` gives.

    A recipe gets many draws before the next gets any, so that kinds which are hard to fit are no rarer than others.
    """
    for _ in range(_FABRICS_TRIED):
        if not (recipes := _recipes(rng, level, kinds)):
            return
        topology = draw_topology()
        fabric = topology.fabric()
        for recipe in recipes:
            distinct = tuple(dict.fromkeys(recipe))
            for operations in _samples(rng, recipe, fabric):
                yield CapacityTask(level=level, kinds=distinct, topology=topology, operations=operations)


def _recipes(rng: random.Random, level: int, kinds: Sequence[str]) -> list[tuple[str, ...]]:
    """Return recipes for a level, in random order. Each is one kind or, at level 2, changes and then a question."""
    changes = [kind for kind in kinds if CATALOG[kind].family == "change"]
    questions = [kind for kind in kinds if CATALOG[kind].family == "question"]
    if level == 2:
        if not changes or not questions:
            return []
        lengths = [2 if rng.random() < _SHARE_WITH_TWO_CHANGES else 1 for _ in range(_CHAINS_TRIED)]
        return [(*rng.choices(changes, k=length), rng.choice(questions)) for length in lengths]
    fitting = [kind for kind in kinds if (kind in changes or kind in questions) == (level == 1)]
    return [(kind,) for kind in rng.sample(fitting, len(fitting))]


def _samples(rng: random.Random, recipe: Sequence[str], start: Fabric) -> Iterator[tuple[Operation, ...]]:
    """Yield sequences of operations that follow `recipe` on the fabric `start`.

    Making changes costs more than asking, so each draw of the changes gets several draws of the question.
    """
    *changes, last = recipe
    for _ in range(_DRAWS_PER_RECIPE // (_QUESTIONS_PER_DRAW if changes else 1)):
        sampler = Sampler(rng, start)
        if (made := _make_changes(changes, sampler)) is None:
            continue
        for _ in range(_QUESTIONS_PER_DRAW if changes else 1):
            operation = _draw(last, sampler)
            if operation and (not made or _answer_depends_on_changes(operation, start, sampler.fabric)):
                yield (*made, operation)


def _draw(kind: str, sampler: Sampler) -> Operation | None:
    """Sample an operation of one kind, with a random phrasing. Return None if this draw makes no good request."""
    operation = CATALOG[kind].sample(sampler)
    return operation and operation.model_copy(update={"phrasing": sampler.rng.randrange(len(operation.phrasings))})


def _make_changes(kinds: Sequence[str], sampler: Sampler) -> list[Operation] | None:
    """Sample a change of each kind and apply it to the sampler's fabric. Return None if one fails or two overlap."""
    operations = []
    changed: set[str] = set()
    for kind in kinds:
        if (operation := _draw(kind, sampler)) is None:
            return None
        before, sampler.fabric = sampler.fabric, sampler.fabric.copy()
        operation.apply(sampler.fabric)
        nodes = {change.node for change in sampler.fabric.changes_since(before)}
        if nodes & changed:  # One change would undo or hide part of another.
            return None
        changed |= nodes
        operations.append(operation)
    return operations


def _answer_depends_on_changes(question: Operation, start: Fabric, changed: Fabric) -> bool:
    """Return whether the changes matter to the question: asking it before them would give a wrong answer."""
    if any(name in changed.nodes and name not in start.nodes for name in question.named()):
        return True
    stale, fresh = question.answer(start), question.answer(changed)
    return stale is not None and fresh is not None and not fresh.accepts(stale.example())
