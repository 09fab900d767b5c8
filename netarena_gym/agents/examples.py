"""Solved training tasks, for few-shot prompts and for the random baseline."""

import functools
import threading

import gymnasium as gym

from netarena_gym.core.episode import Episode, Recording, env_id, unwrap
from netarena_gym.core.messages import Reply
from netarena_gym.remote.env import make, server_of

# Far from any run's seeds, so that not even a run on the train split is tested on its own examples.
_FIRST_SEED = 2**48
_DRAWS_FOR_A_NEW_KIND = 10
_LOCK = threading.Lock()


def solved_examples(env: gym.Env[str, str], count: int) -> tuple[Episode, ...]:
    """Return `count` episodes of `env`'s environment, played by the oracle.

    They are level-1 training tasks of different kinds, and the same ones whatever the task under test is.
    """
    with _LOCK:
        return _play(env_id(env), server_of(env), count) if count else ()


@functools.cache
def _play(name: str, server: str | None, count: int) -> tuple[Episode, ...]:
    """Play the examples on an environment of their own, once for each process."""
    options = {"split": "train", "level": 1}
    episodes: list[Episode] = []
    with make(name, server) as env:
        core = unwrap(env)
        for number in range(count):
            first = _FIRST_SEED + number * _DRAWS_FOR_A_NEW_KIND
            shown = {episode.kinds for episode in episodes}
            seeds = range(first, first + _DRAWS_FOR_A_NEW_KIND)
            seed = next((seed for seed in seeds if core.generate(seed, options).kinds not in shown), first)
            recording = Recording(env, seed, options)
            for action in core.solution():
                recording.step(Reply(action))
            episodes.append(recording.episode(agent="oracle"))
    return tuple(episodes)
