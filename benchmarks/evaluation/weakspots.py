"""How many episodes `weakspots` and uniform sampling take to suspect a weakness planted in a scripted agent.

Both weigh their evidence alike, and differ only in the tasks that they pick. Run it from the repository's root:

    python -m benchmarks.evaluation.weakspots [ENV] [TRIALS] [kind|pair] [FIRST_SEED]
"""

import random
import sys

from netarena_gym.core.episode import unwrap
from netarena_gym.envs import registry
from netarena_gym.evaluation.search.space import SearchSpace, TaskRegion
from netarena_gym.evaluation.search.steering import SteeredSearch
from netarena_gym.evaluation.suite import load_suite
from tests.support.planted import UniformSearch, episodes_to_find


def main(env: str = "routing", trials: str = "10", shape: str = "kind", first_seed: str = "0") -> None:
    space = SearchSpace(unwrap(registry.make(env)), load_suite(env).parts[0], None)
    steered, uniform = [], []
    for seed in range(int(first_seed), int(first_seed) + int(trials)):
        rng = random.Random(seed)
        if shape == "kind":
            region = TaskRegion((rng.choice(space.kinds),))
        else:  # A pair that can occur.
            tasks = (space.draw_uniformly(rng.getrandbits(32), rng) for _ in range(1000))
            kinds = next(task.kinds for task in tasks if len(task.kinds) == 2)
            region = TaskRegion(tuple(kind for kind in space.kinds if kind in kinds))
        steered.append(episodes_to_find(SteeredSearch(space, seed), region, seed, most=3000))
        uniform.append(episodes_to_find(UniformSearch(space, seed), region, seed, most=3000))
        print(f"{region}: steered {steered[-1]}, uniform {uniform[-1]}", flush=True)
    means = [sum(counts) / len(counts) for counts in (steered, uniform)]
    print(f"{env}, a {shape}: steered {means[0]:.0f}, uniform {means[1]:.0f}, ratio {means[0] / means[1]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
