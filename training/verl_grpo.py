"""GRPO with verl on one machine's GPUs: `python training/verl_grpo.py [KEY=VALUE ...]`, with verl's own settings."""

import os
import sys
from pathlib import Path

from netarena_gym.training.dataset import write_dataset

ENVS, OPTIONS = ["routing", "incident"], {"level": 1, "strict": True}
AGENT_LOOP = Path(__file__).resolve().with_name("verl_agent_loop.yaml")
SETTINGS = {
    "data.train_files": write_dataset("runs/verl/train.jsonl", ENVS, 10_000, **OPTIONS),
    "data.val_files": write_dataset("runs/verl/test.jsonl", ENVS, 64, split="test", **OPTIONS),
    "data.train_batch_size": 16,
    "data.max_prompt_length": 4096,
    "data.max_response_length": 12288,  # The whole episode after the brief, observations included.
    "algorithm.adv_estimator": "grpo",
    "actor_rollout_ref.model.path": "Qwen/Qwen3-4B-Instruct-2507",
    "actor_rollout_ref.actor.ppo_mini_batch_size": 16,
    "actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu": 1,
    "actor_rollout_ref.rollout.name": "vllm",
    "actor_rollout_ref.rollout.n": 8,
    "actor_rollout_ref.rollout.max_model_len": 16384,
    "actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu": 1,
    "actor_rollout_ref.rollout.agent.agent_loop_config_path": AGENT_LOOP,
    "trainer.n_gpus_per_node": 8,
    "trainer.total_epochs": 1,
    "trainer.test_freq": 20,
    "trainer.save_freq": 100,
    "trainer.default_local_dir": Path("runs/verl/checkpoints").absolute(),
    "trainer.logger": "[console]",
}

os.environ.update(RAY_USAGE_STATS_ENABLED="0", VLLM_NO_USAGE_STATS="1")
overrides = [f"{key}={value}" for key, value in SETTINGS.items()]
os.execv(sys.executable, [sys.executable, "-m", "verl.trainer.main_ppo", *overrides, *sys.argv[1:]])
