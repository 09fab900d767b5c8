"""Build-out episodes by level, played by their solutions: `python benchmarks/buildout.py`."""

import statistics
from collections import defaultdict

import gymnasium as gym
from support.timing import timed

import netarena_gym  # noqa: F401

SEEDS = range(30)


def measure(env, level):
    figures = defaultdict(list)
    for seed in SEEDS:
        task, generating = timed(env.generate, seed, {"level": level})
        (brief, _), building = timed(env.reset, options={"task": task})
        playing = 0
        for action in env.solution():
            (*_, info), stepping = timed(env.step, action)
            playing += stepping
            figures["change, ms" if env.effects[0].changed else "read, ms"].append(stepping / len(env.effects))
        assert info["is_success"] and info["is_safe"]
        figures["generate, ms"].append(generating)
        figures["build, ms"].append(building)
        figures["episode, ms"].append(generating + building + playing)
        figures["commands"].append(info["commands"])
        figures["brief, characters"].append(len(brief))
    return {name: round(statistics.median(values)) for name, values in sorted(figures.items())}


if __name__ == "__main__":
    with gym.make("NetArena/NetworkBuildout-v0") as made:
        made.reset(seed=0)
        for level in (1, 2, 3):
            print(f"level {level}, medians:", measure(made.unwrapped, level))
