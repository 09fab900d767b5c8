"""The adapter names no environment, and trains on each."""

import pytest

from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.training import GRPOArena
from tests.support.sizes import small
from tests.training.support import an_env_of, train


@pytest.mark.soak
@pytest.mark.parametrize("name", [entry.name for entry in ENVIRONMENTS])
def test_a_solution_is_preferred_to_doing_nothing(tiny, tmp_path, name):
    with GRPOArena(name, max_tokens=16384, max_steps=6, **small(name)) as arena:
        turns = []

        def first_turn():
            env = an_env_of(arena)
            solution = env.solution()
            replies = [[*solution[turn : turn + 1], env.idle_action] for turn in range(env.max_steps)]
            turns.extend(replies[1:])
            return replies[0]

        turns.append(first_turn)
        trainer, log = train(tiny, tmp_path, arena, "rollout_func", turns)
    assert log["netarena/safe_success_rate"] == 0.5 and log["grad_norm"] > 0
    assert trainer.batch["advantages"][0] > 0 > trainer.batch["advantages"][1]
