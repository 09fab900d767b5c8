"""The trainers take users' tasks, and an environment that none of their code names."""

import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv

from netarena_gym.envs import registry
from netarena_gym.training import GRPOArena
from netarena_gym.wrappers import NumericRouting
from tests.support.own_tasks import OWN_TASKS, WITH_FAULT, examples, forgetful  # noqa: F401
from tests.training.stand_ins import as_calls
from tests.training.support import an_env_of, train

pytestmark = pytest.mark.usefixtures("examples")
BUILDOUT = pytest.param("buildout", {"level": 1, "kinds": ["new_host"], "routers": 1, "subnets": 2}, id="buildout")


@pytest.mark.parametrize("route", ["rollout_func", pytest.param("environment_factory", marks=pytest.mark.soak)])
@pytest.mark.parametrize(("name", "options"), [*OWN_TASKS, BUILDOUT])
def test_grpo_prefers_the_rollout_that_solves_the_task(tiny, tmp_path, name, options, route):
    with GRPOArena(name, max_steps=1, **options) as arena:

        def replies():
            both = [an_env_of(arena).solution()[-1], "r0: true"]
            return both if route == "rollout_func" else [as_calls(reply) for reply in both]

        trainer, log = train(tiny, tmp_path, arena, route, [replies, ["Done."] * 2])
    assert log["netarena/safe_success_rate"] == 0.5 and log["grad_norm"] > 0
    assert trainer.batch["advantages"][0] > 0 > trainer.batch["advantages"][1]


def numeric_routing():
    return Monitor(NumericRouting(registry.make("routing", max_steps=4, **WITH_FAULT)))


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.soak)])
def test_ppo_trains_on_a_users_fault_in_subprocesses(start):
    vector = SubprocVecEnv([numeric_routing] * 2, start_method=start)
    try:
        model = MaskablePPO("MlpPolicy", vector, n_steps=8, batch_size=16, n_epochs=1, device="cpu").learn(16)
        assert {task.kinds for task in vector.get_attr("task")} == {("stray_host_route",)}
    finally:
        vector.close()
    assert len(model.ep_info_buffer) >= 4
