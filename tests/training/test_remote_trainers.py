"""The real trainers, on a server's environments."""

import pytest
from sb3_contrib import MaskablePPO

from netarena_gym.envs import registry
from netarena_gym.training import GRPOArena, SB3EvalCallback, TransformersEvalCallback
from netarena_gym.wrappers import NumericRouting, RemoteEnv
from tests.training.stand_ins import REPAIR, as_calls
from tests.training.support import TINY_NETWORK, train


@pytest.fixture
def url(shared_server):
    return shared_server.url


@pytest.mark.parametrize("route", ["rollout_func", pytest.param("environment_factory", marks=pytest.mark.soak)])
def test_grpo_earns_the_same_rewards(tiny, tmp_path, url, route, monkeypatch):
    def logged(server):
        first = ["h1: ip link set h1-eth0 down", REPAIR]
        turns = [first] if route == "rollout_func" else [list(map(as_calls, first)), ["Done.", "Done."]]
        with GRPOArena("routing", server=server, max_steps=1, **TINY_NETWORK) as arena:
            trainer, log = train(tiny, tmp_path, arena, route, turns)
        callback = TransformersEvalCallback(
            trainer, "routing", every=1, episodes=1, max_tokens=2, server=server, max_steps=1, **TINY_NETWORK
        )
        callback.on_step_end(trainer.args, trainer.state, trainer.control)
        log = {**log, **trainer.state.log_history[-1]}
        return {name: value for name, value in log.items() if name.startswith(("rewards/", "eval_netarena/"))}

    here = logged(None)
    monkeypatch.delattr(registry, "make")
    assert logged(url) == here
    assert (here["rewards/correctness/mean"], here["rewards/safety/mean"]) == (0.5, -0.5)
    assert here["eval_netarena/episodes"] == 1


def test_ppo_learns_the_same_weights(tmp_path, url, monkeypatch):
    def learned(env, server):
        callback = SB3EvalCallback(tmp_path, every=100, episodes=2, server=server, max_steps=3, **TINY_NETWORK)
        with NumericRouting(env) as numeric:
            model = MaskablePPO("MlpPolicy", numeric, n_steps=8, batch_size=8, n_epochs=1, seed=0, device="cpu")
            model.learn(16, callback)
        return callback.history, model.policy.parameters_to_vector().tolist()

    here = learned(registry.make("routing", max_steps=3, **TINY_NETWORK), None)
    monkeypatch.delattr(registry, "make")
    assert learned(RemoteEnv("routing", url, max_steps=3, **TINY_NETWORK), url) == here
