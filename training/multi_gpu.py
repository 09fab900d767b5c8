"""GRPO on several GPUs with vLLM, on a mix of environments: `accelerate launch training/multi_gpu.py`.

Each process has a vLLM of its own on its GPU, unless `--vllm-url` names a server.
"""

from pathlib import Path

import torch
import typer
from trl import GRPOConfig, GRPOTrainer

from netarena_gym.training import GRPOArena, TransformersEvalCallback

TASKS = [{"env": "routing", "weight": 2}, "buildout", "k8s"]
OPTIONS = {"strict": True, "level": [1, 2]}
EVAL_EPISODES = 120


def main(
    model: str = "Qwen/Qwen3-4B",
    out: Path = Path("runs/multi-gpu"),
    vllm_url: str | None = None,
    steps: int = 500,
    group: int = 8,
    reply_tokens: int = 512,
    episode_tokens: int = 16384,
):
    """Train all of a model's weights, and evaluate it every 50 steps."""
    config = GRPOConfig(
        output_dir=str(out),
        use_vllm=True,
        vllm_mode="server" if vllm_url else "colocate",
        vllm_server_base_url=vllm_url,
        vllm_max_model_length=episode_tokens,
        chat_template_kwargs={"enable_thinking": False},
        max_completion_length=reply_tokens,
        num_generations=group,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2 * group,  # Each process plays two groups at once.
        scale_rewards="none",
        learning_rate=1e-6,
        max_steps=steps,
        bf16=torch.cuda.is_available(),
        save_steps=50,
        report_to="none",
    )
    with GRPOArena(TASKS, system_prompt="Look before you change anything.", curriculum=True, **OPTIONS) as arena:
        trainer = GRPOTrainer(
            model,
            args=config,
            train_dataset=arena.dataset(),
            reward_funcs=arena.reward_funcs,
            rollout_func=arena.rollout_func,
        )
        schedule = {"every": 50, "episodes": EVAL_EPISODES, "max_tokens": reply_tokens, "workers": 2 * group}
        trainer.add_callback(TransformersEvalCallback(trainer, TASKS, **schedule, **OPTIONS))
        trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    typer.run(main)
