"""`check()`, which tests that an environment, or some of its kinds, keeps the contract."""

import contextlib
import itertools
import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gymnasium.vector.utils import CloudpickleWrapper

from netarena_gym.core.env import NetArenaEnv
from netarena_gym.core.episode import unwrap
from netarena_gym.core.errors import NoTaskFitsError, NothingToDoError
from netarena_gym.core.task import Split
from netarena_gym.core.text import at_most
from netarena_gym.envs import registry
from netarena_gym.envs.routing.faults import CATALOG
from netarena_gym.envs.tickets.world import TicketTask

_SPLITS: tuple[Split, ...] = ("train", "test")
_IDLE_STEPS = 3
_CHECKS_SHOWN = 10
_HASH_SEEDS = ("1", "2")
_DRAW_ELSEWHERE = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
made, cases, faults = pickle.load(sys.stdin.buffer).fn
from netarena_gym.core.catalog import by_name
by_name(faults)
env = made()
print("", *(env.generate(seed, options).id for seed, options in cases), sep="\\n")
"""


class _Case(NamedTuple):
    """The seed and the options of one task that is tried."""

    seed: int
    options: dict[str, Any]

    def breach(self, rule: str, detail: str) -> AssertionError:
        """Return the error that reports a broken rule of the contract, with the way to reproduce it."""
        return AssertionError(f"{rule}: {detail}\nSee it with reset(seed={self.seed}, options={self.options})")


def check(env: str, *, episodes: int = 20, **options: Any) -> None:
    """Test that every task tried starts broken, is solvable, fails if left alone, and repeats exactly.

    Each kind is tried alone in both splits, and then `episodes` tasks of any level and kinds.

    Args:
        env: a command-line name or a Gymnasium ID.
        episodes: how many tasks are tried beyond those of single kinds.
        options: the environment's. Give `kinds` to check a fault of your own, and `strict=True` to check that each task
            starts with a cause and that its solution passes strict grading.

    Raises:
        AssertionError: a rule is broken. The message has the evidence, and the seed and options that show it.
    """
    if episodes < 0:
        raise ValueError(f"episodes must be 0 or more, not {episodes}")
    with registry.make(env) as made:
        core = unwrap(made)
        cases = list(_cases(core, options, episodes))
        ids = [_draw(core, case) for case in cases]
        _require_same_tasks(cases, ids, (core.generate(*case).id for case in cases), "drawn twice")
        for case in cases:
            _play(core, case)
        for hash_seed in _HASH_SEEDS:
            _require_same_tasks(
                cases, ids, _ids_from_another_process(core, cases, hash_seed), "drawn in another process"
            )


def _cases(env: NetArenaEnv[Any, Any], given: dict[str, Any], episodes: int) -> Iterator[_Case]:
    """Yield the tasks to try: each kind alone in each split, at its lowest level, and then `episodes` of any sort."""
    chosen = env.options_with(given)
    options = given | ({"kinds": list(chosen.kinds)} if chosen.kinds else {})
    splits = (chosen.split,) if "split" in given else _SPLITS
    for kind in (chosen.kinds or env.catalogue()) if 1 in chosen.level else ():
        alone = {**options, "kinds": [kind]}
        level = next((level for level in sorted(chosen.level) if _has_task(env, {**alone, "level": level})), 1)
        yield from (_Case(0, {**alone, "level": level, "split": split}) for split in splits)
    for seed, split in zip(range(1, episodes + 1), itertools.cycle(splits), strict=False):
        yield _Case(seed, {**options, "split": split})


def _has_task(env: NetArenaEnv[Any, Any], options: dict[str, Any]) -> bool:
    """Return whether a task fits these options in either split."""
    for split in _SPLITS:
        with contextlib.suppress(ValueError):  # No task fits, or the other options rule the level out.
            env.generate(0, {**options, "split": split})
            return True
    return False


def _draw(env: NetArenaEnv[Any, Any], case: _Case) -> str:
    """Generate a case's task and return its ID, or explain why there is none."""
    with contextlib.suppress(NoTaskFitsError):
        return str(env.generate(*case).id)
    (other,) = set(_SPLITS) - {case.options["split"]}
    try:
        env.generate(case.seed, {**case.options, "split": other})
    except NoTaskFitsError:
        raise case.breach(
            "Tasks must start broken", "none was found; a fault must break the flow it is given"
        ) from None
    advice = "A split goes by structure, so vary more than names and addresses: sizes, ports, what is configured"
    raise case.breach("Both splits must have tasks", f"all that were drawn are in {other!r}. {advice}")


def _require_same_tasks(cases: list[_Case], ids: list[str], again: Iterable[str], how: str) -> None:
    """Raise unless the task IDs `again` equal `ids`. `how` says in the message how they were generated."""
    for case, one, other in zip(cases, ids, again, strict=True):
        if one != other:
            advice = "Draw only from the given rng, and never from the order of a set"
            raise case.breach("Tasks must be deterministic", f"{how}, a seed gave another task. {advice}")


def _ids_from_another_process(env: NetArenaEnv[Any, Any], cases: list[_Case], hash_seed: str) -> list[str]:
    """Return the cases' task IDs as another process, with this `PYTHONHASHSEED`, generates them.

    The user's classes are pickled in the way that a vector environment sends them to its processes.
    """
    faults = [CATALOG.get(kind) for case in cases for kind in case.options.get("kinds", ())]
    work: Any = type(env), [tuple(case) for case in cases], faults
    drawn = subprocess.run(
        [sys.executable, "-c", _DRAW_ELSEWHERE],
        input=pickle.dumps(sys.path) + pickle.dumps(CloudpickleWrapper(work)),
        env={**os.environ, "PYTHONHASHSEED": hash_seed},
        capture_output=True,
    )
    if drawn.returncode:
        raise AssertionError(f"Tasks must be drawn in another process too:\n{drawn.stderr.decode(errors='replace')}")
    return drawn.stdout.decode(errors="replace").splitlines()[-len(cases) :] if cases else []


def _play(env: NetArenaEnv[Any, Any], case: _Case) -> None:
    """Play a case with idle actions, with its solution, and again from its JSON. Raise if a rule is broken."""
    try:
        _, info = env.reset(seed=case.seed, options={**case.options, "max_steps": _IDLE_STEPS})
    except NothingToDoError:
        raise case.breach("Tasks must start broken", "every check holds at the start") from None
    has_no_fault = isinstance(env.task, TicketTask) and env.task.answer.outcome == "no_fault"
    if env.is_strict and info["is_cause_fixed"] and not has_no_fault:
        raise case.breach("Strict tasks must start with a cause", "none is reported, so a workaround would pass")
    for _ in range(_IDLE_STEPS):
        *_, info = env.step(env.idle_change or env.idle_action)
        if info["reward_terms"]["correctness"] > 0:
            raise case.breach("Doing nothing must fail", f"this mended itself: {'; '.join(env.effects[0].mended)}")
        if not info["is_safe"]:
            raise case.breach("Doing nothing must be safe", "; ".join(info["violations"]))
    first = _solve(env, case, {})
    if _solve(env, case, {"task": env.task.model_dump_json()}) != first:
        raise case.breach(
            "Episodes must be deterministic", "played again, the task gave another brief or other rewards"
        )


def _solve(env: NetArenaEnv[Any, Any], case: _Case, replay: dict[str, Any]) -> tuple[str, list[float]]:
    """Play a task's solution, and return the brief and the rewards. Raise unless it succeeds safely."""
    brief, info = env.reset(seed=case.seed, options=case.options | replay)
    solution, rewards, observation = env.solution(), [], ""
    rule = "The solution must succeed safely"
    if len(solution) > env.max_steps:
        raise case.breach(rule, f"it takes {len(solution)} steps, and an episode has {env.max_steps}")
    for action in solution:
        if info["is_success"]:
            raise case.breach(rule, f"the episode was over before its action {action!r}")
        observation, reward, _, _, info = env.step(action)
        rewards.append(reward)
        if not info["valid_action"] or not info["is_safe"]:
            raise case.breach(rule, f"its action {action!r} gave:\n{observation}")
    if not info["is_success"]:
        verdict = env._current.verdict  # A strict episode's output does not say what fails.
        unmet = "\n".join(at_most(sorted(each.text for each in verdict.failing or verdict.causes), _CHECKS_SHOWN))
        detail = f"the task is not met after its {len(solution)} actions:\n{unmet}\nThe last gave:\n{observation}"
        raise case.breach(rule, detail)
    return brief, rewards
