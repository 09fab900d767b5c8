import csv
import functools
import importlib
import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecCheckNan, VecFrameStack, VecNormalize

from netarena_gym.training import SB3EvalCallback
from netarena_gym.wrappers import NumericRouting
from tests.support.processes import descendants
from tests.support.soak import soak

ROUTING = "NetArena/RoutingMisconfig-v0"
PAGE = (Path(__file__).parents[2] / "docs/stable-baselines3.md").read_text()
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


STACKS = {
    "alone": VecNormalize,
    "between": lambda envs: VecCheckNan(VecFrameStack(VecNormalize(VecFrameStack(envs, 2)), 3)),
    "twice": lambda envs: VecNormalize(VecNormalize(envs, norm_obs=False), norm_reward=False),
}


@pytest.mark.parametrize("stack", [soak("alone"), "between", soak("twice")])
def test_the_policy_is_scored_on_what_its_own_wrappers_would_show_it(stack, tmp_path):
    options = {**TINY_NETWORK, "split": "test"}
    envs = STACKS[stack](DummyVecEnv([lambda: NumericRouting(gym.make(ROUTING, **options))]))
    model = PPO("MlpPolicy", envs, n_steps=4, batch_size=4, n_epochs=1, seed=0, device="cpu").learn(4)
    normaliser, seen, predict = model.get_vec_normalize_env(), [], model.predict
    statistics = normaliser.obs_rms.copy()
    model.predict = lambda observation, **settings: seen.append(observation) or predict(observation, **settings)
    scored = SB3EvalCallback(tmp_path, every=1, episodes=1, **options).score(model)
    assert normaliser.training and normaliser.obs_rms.count == statistics.count > 4
    assert np.array_equal(normaliser.obs_rms.mean, statistics.mean) and np.min(seen) < 0

    layer = envs
    while not isinstance(layer, DummyVecEnv):
        layer.training, layer = False, layer.venv
    envs.seed(0)
    shown, raw = envs.reset(), 0
    for observation in seen:
        assert np.array_equal(observation, shown[0])
        shown, _, _, (info,) = envs.step(predict(shown, deterministic=True)[0])
        raw += sum(info["reward_terms"].values())
    envs.close()
    assert scored["reward"] == pytest.approx(raw) and raw


def run_example(number):
    """Run one of the page's examples, on a tiny network and for a few steps, and return its variables."""
    code, variables = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)[number], {}
    smaller = {
        "10_000": "4",
        "256": "4, batch_size=4",
        "episodes=100": "episodes=1",
        '{"level": 1,': "{**TINY_NETWORK,",
    }
    exec(re.sub("|".join(map(re.escape, smaller)), lambda match: smaller[match[0]], code), globals(), variables)
    return variables


@pytest.mark.soak
def test_the_first_example_of_the_page():
    assert run_example(0)["env"].unwrapped.is_strict


def test_the_best_model_loads_with_the_statistics_that_it_was_scored_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (stale := tmp_path / "runs/ppo/best/vecnormalize-2.pkl").parent.mkdir(parents=True)
    stale.touch()
    best, kept = run_example(1)["best"], json.loads(stale.with_name("netarena.json").read_text())
    assert best.get_vec_normalize_env().obs_rms.count == pytest.approx(1 + kept["step"], abs=0.01)
    assert not stale.exists()


def test_the_page_quotes_the_error_that_a_text_space_gives():
    with pytest.raises(TypeError) as raised:
        PPO("MlpPolicy", gym.make(ROUTING))
    assert f"`TypeError: {raised.value}`, in `{raised.traceback[-1].path.name}`" in PAGE
