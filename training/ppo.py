"""MaskablePPO on routing repair, through command templates: `python training/ppo.py --out runs/ppo`.

Grading is strict by default. Otherwise covering symptoms up earns as much as a repair, and a policy learns workarounds.
"""

import functools
import json
import time
from pathlib import Path
from typing import Annotated

import gymnasium as gym
import numpy as np
import torch
import typer
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv

from netarena_gym.training import SB3EvalCallback
from netarena_gym.wrappers import NumericRouting

KINDS = [
    *("forwarding_sysctl", "forwarding_rule", "forwarding_subnet", "interface_down", "mtu_too_small"),
    *("address_missing", "address_wrong_subnet", "address_wrong_mask", "qdisc_starved", "route_blackhole"),
    *("default_route_lost", "host_address_missing"),
]


class MaskedRandom:
    """The baseline: any action that the mask allows."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def predict(self, observation, deterministic, action_masks):
        return self.rng.choice(np.flatnonzero(action_masks)), None


class Deadline(BaseCallback):
    """A callback that stops the training after some minutes."""

    def __init__(self, minutes):
        super().__init__()
        self.end = time.monotonic() + 60 * minutes

    def _on_step(self):
        return time.monotonic() < self.end


class RepeatPenalty(gym.Wrapper):
    """A wrapper for training only, which takes 0.1 from the reward of a command that was sent before.

    A policy that is lost tends to repeat its likeliest action, which the environment's reward barely discourages.
    """

    def reset(self, **options):
        self.sent = set()
        return super().reset(**options)

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        command = info["action_text"].rpartition("\n")[-1]  # A first inspection begins with address lookups.
        penalty = 0.1 if command in self.sent and not info["emulator_error"] else 0
        self.sent.add(command)
        return observation, reward - penalty, terminated, truncated, info


def make_env(options):
    return RepeatPenalty(Monitor(NumericRouting(gym.make("NetArena/RoutingMisconfig-v0", **options))))


def train(options, *, steps, envs, seed, callbacks=()):
    """Train MaskablePPO on `envs` environments, each in its own process, and return the model."""
    torch.set_num_threads(1)  # The emulators need the cores more than this small network does.
    vector = SubprocVecEnv([functools.partial(make_env, options)] * envs)
    try:
        model = MaskablePPO(
            "MlpPolicy",
            vector,
            n_steps=max(2, min(256, steps) // envs),
            batch_size=64,
            learning_rate=1e-3,
            gamma=0.85,
            gae_lambda=0.85,
            ent_coef=0.01,
            policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
            seed=seed,
            device="cpu",
        )
        model.learn(steps, callback=list(callbacks))
    finally:
        vector.close()
    return model


def main(
    out: Path = Path("runs/ppo"),
    level: int = 1,
    minutes: Annotated[float, typer.Option(help="Stop after this long, evaluations included.")] = 14,
    steps: Annotated[int, typer.Option(help="Or after this many steps.")] = 10_000_000,
    envs: Annotated[int, typer.Option(help="Two for each core.")] = 4,
    eval_every: int = 8192,
    eval_episodes: int = 100,
    seed: int = 0,
    strict: Annotated[bool, typer.Option(help="Pay only for repairs of the cause.")] = True,
):
    """Train a policy, evaluate it as it learns, and compare it with the masked random one."""
    options = {"level": level, "kinds": KINDS, "strict": strict}
    evaluation = SB3EvalCallback(out / "best", every=eval_every, episodes=eval_episodes, **options)
    model = train(options, steps=steps, envs=envs, seed=seed, callbacks=[evaluation, Deadline(minutes)])
    model.save(out / "last.zip")
    curve, baseline = evaluation.history, evaluation.score(MaskedRandom())
    (out / "curve.json").write_text(json.dumps({"masked_random": baseline, "curve": curve}, indent=2))
    for name, figures in [("masked random", baseline), *((f"step {point['step']}", point) for point in curve)]:
        rate, low, high = (figures[f"safe_success_rate{part}"] for part in ("", "_low", "_high"))
        print(f"{name:>14}: {rate:4.0%} safe success ({low:.0%} to {high:.0%})")


if __name__ == "__main__":
    typer.run(main)
