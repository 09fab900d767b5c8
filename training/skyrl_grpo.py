"""GRPO with SkyRL on one GPU: `python training/skyrl_grpo.py [KEY=VALUE ...]`, with SkyRL's own settings."""

import os
import sys

import ray
from skyrl.backends.skyrl_train.inference_servers.utils import resolve_policy_model_name
from skyrl.train.config import SkyRLTrainConfig
from skyrl.train.entrypoints.main_base import BasePPOExp
from skyrl.train.utils import initialize_ray, validate_cfg

from netarena_gym.training.dataset import write_dataset
from netarena_gym.training.skyrl_generator import NetArenaGenerator

ENVS, OPTIONS = ["routing", "incident"], {"level": 1, "strict": True}
SETTINGS = [
    "trainer.policy.model.path=Qwen/Qwen2.5-1.5B-Instruct",
    "trainer.train_batch_size=16",
    "trainer.policy_mini_batch_size=16",
    "trainer.logger=console",
    "generator.n_samples_per_prompt=8",
    "generator.max_turns=20",
    "generator.max_input_length=16384",  # The whole episode, with its brief.
]


class Experiment(BasePPOExp):
    def get_generator(self, cfg, tokenizer, client):
        model = resolve_policy_model_name(cfg)
        return NetArenaGenerator(cfg.generator, cfg.environment.skyrl_gym, client, tokenizer, model)


def configure(overrides):
    train = write_dataset("runs/skyrl/train.jsonl", ENVS, 10_000, **OPTIONS)
    test = write_dataset("runs/skyrl/test.jsonl", ENVS, 64, split="test", **OPTIONS)
    data = [f"data.train_data={[train]}", f"data.val_data={[test]}"]
    cfg = SkyRLTrainConfig.from_cli_overrides([*SETTINGS, *data, *overrides])
    validate_cfg(cfg)
    return cfg


if __name__ == "__main__":
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", VLLM_NO_USAGE_STATS="1")
    cfg = configure(sys.argv[1:])
    initialize_ray(cfg)
    ray.get(ray.remote(lambda: Experiment(cfg).run()).remote())
