import csv
import functools
import importlib
import json
from pathlib import Path

import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from netarena_gym.training import SB3EvalCallback
from tests.support.processes import descendants

TINY_NETWORK = {"level": 1, "routers": 1, "subnets": 2, "hosts_per_subnet": 1, "max_steps": 4}


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "training")
    before = descendants()
    yield importlib.import_module("ppo")
    commands = [Path(f"/proc/{pid}/cmdline").read_text() for pid in descendants() - before]
    assert not [command for command in commands if "multiprocessing" not in command]  # Python keeps its fork server.


def test_the_recipe_trains_maskable_ppo_in_subprocesses(recipe, tmp_path):
    recipe.main(tmp_path, steps=16, envs=2, eval_every=1000, eval_episodes=2)
    record = json.loads((tmp_path / "curve.json").read_text())
    assert [point["step"] for point in record["curve"]] == [0, 16] and record["masked_random"]["episodes"] == 2
    assert MaskablePPO.load(tmp_path / "best/model.zip").action_space.n > 40


def test_plain_ppo_trains_in_subprocesses(recipe):
    vector = SubprocVecEnv([functools.partial(recipe.make_env, TINY_NETWORK)] * 2, start_method="fork")
    model = PPO("MlpPolicy", vector, n_steps=8, batch_size=16, n_epochs=1, device="cpu").learn(16)
    vector.close()
    assert len(model.ep_success_buffer) == len(model.ep_info_buffer) >= 4


def test_a_repeated_command_costs_more_in_training_only(recipe):
    with recipe.make_env(TINY_NETWORK) as env:
        for _ in range(2):
            env.reset(seed=0)
            steps = [env.step(action) for action in (0, 1, 0, 0)]
            extra = [sum(info["reward_terms"].values()) - reward for _, reward, _, _, info in steps]
            assert extra == pytest.approx([0, 0, 0.1, 0.1])
            logged = steps[-1][-1]["episode"]["r"]
            assert logged == pytest.approx(sum(step[1] for step in steps) + 0.2, abs=1e-5)


def test_a_stopped_run_is_not_evaluated_twice_with_the_same_weights(recipe, tmp_path):
    callback = SB3EvalCallback(tmp_path, every=1, episodes=1, **TINY_NETWORK)
    with recipe.make_env(TINY_NETWORK) as env:
        MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=8, device="cpu").learn(16, [callback, recipe.Deadline(0)])
    assert [point["step"] for point in callback.history] == [0, 1]


def test_the_callback_logs_and_disturbs_nothing(recipe, tmp_path):
    def weights(callback):
        vector = DummyVecEnv([functools.partial(recipe.make_env, TINY_NETWORK)])
        model = MaskablePPO("MlpPolicy", vector, n_steps=8, batch_size=8, n_epochs=1, seed=0, device="cpu")
        model.set_logger(configure(str(tmp_path), ["csv"]))
        model.learn(16, callback)
        vector.close()
        return torch.nn.utils.parameters_to_vector(model.policy.parameters())

    callback = SB3EvalCallback(tmp_path / "best", every=6, episodes=3, **TINY_NETWORK)
    assert torch.equal(weights(None), weights(callback))
    assert [point["step"] for point in callback.history] == [0, 6, 12, 16]
    logged = [
        row for row in csv.DictReader((tmp_path / "progress.csv").read_text().splitlines()) if row["eval/episodes"]
    ]
    for row, point in zip(logged, callback.history, strict=True):
        assert float(row["eval/commands"]) == point["commands"] > 0
        assert point["safe_rate_low"] <= float(row["eval/safe_rate"]) <= point["safe_rate_high"]
    best = max(callback.history, key=lambda point: (point["safe_success_rate"], point["reward"]))
    assert json.loads((tmp_path / "best/netarena.json").read_text()) == best
