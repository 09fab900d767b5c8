"""Multi-turn GRPO from a fine-tuned model: `python training/grpo.py --model runs/sft/model --out runs/grpo`.

Start from a model that sometimes succeeds and sometimes fails: a group with equal rewards has no gradient.
"""

import json
from pathlib import Path
from typing import Annotated

import torch
import typer
from peft import LoraConfig
from sft import EASY_ROUTING
from trl import GRPOConfig, GRPOTrainer

from netarena_gym.training import GRPOArena, TransformersEvalCallback


def main(
    out: Path = Path("runs/grpo"),
    model: str = "runs/sft/model",
    env: str = "routing",
    options: Annotated[str, typer.Option(help="The environment's, as JSON.")] = json.dumps(EASY_ROUTING),
    steps: int = 20,
    group: Annotated[int, typer.Option(help="Generations for each task.")] = 4,
    tasks_per_step: int = 1,
    learning_rate: float = 5e-5,
    eval_every: int = 20,
    eval_episodes: int = 60,
    reply_tokens: int = 96,
):
    settings = json.loads(options)
    on_gpu = torch.cuda.is_available()
    config = GRPOConfig(
        output_dir=str(out),
        max_steps=steps,
        num_generations=group,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=group * tasks_per_step,
        max_completion_length=reply_tokens,
        learning_rate=learning_rate,
        gradient_checkpointing=on_gpu,
        use_cpu=not on_gpu,
        bf16=on_gpu,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    with GRPOArena(env, **settings) as arena:
        trainer = GRPOTrainer(
            model,
            args=config,
            train_dataset=arena.dataset(steps * tasks_per_step, seed=1_000_000),  # Not the demonstrations' tasks.
            rollout_func=arena.rollout_func,
            reward_funcs=arena.reward_funcs,
            peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
        )
        trainer.add_callback(
            TransformersEvalCallback(
                trainer, env, every=eval_every, episodes=eval_episodes, max_tokens=reply_tokens, **settings
            )
        )
        trainer.train()
    trainer.save_state()
    trainer.save_model()


if __name__ == "__main__":
    typer.run(main)
