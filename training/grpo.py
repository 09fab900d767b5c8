"""Multi-turn GRPO from a fine-tuned model: `python training/grpo.py --model runs/sft/model --out runs/grpo`.

Start from a model that sometimes succeeds and sometimes fails: a group with equal rewards has no gradient.
Grading is strict by default. Otherwise covering symptoms up earns as much as a repair, and a policy learns workarounds.
"""

import json
from pathlib import Path
from typing import Annotated

import typer
from sft import EASY_ROUTING, TRAINER_SETTINGS, load, lora, train_and_save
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
    top_layers: Annotated[int, typer.Option(help="Adapt only so many layers; 0 for all.")] = 8,
    eval_every: int = 20,
    eval_episodes: int = 60,
    reply_tokens: int = 72,
    episode_tokens: Annotated[int, typer.Option(help="A sampled episode ends at this length.")] = 1500,
    strict: Annotated[bool, typer.Option(help="Pay only for repairs of the cause.")] = True,
    adapter: Annotated[bool, typer.Option(help="Train a LoRA adapter, and not all the weights.")] = True,
    batch_size: Annotated[int, typer.Option(help="Episodes in one backward pass.")] = 1,
    curriculum: Annotated[bool, typer.Option(help="Favour the kinds whose groups have mixed results.")] = False,
    # Scaled by its own deviation, a group that differs only in latency weighs as much as one with a repair.
    scale_rewards: Annotated[str, typer.Option(help="TRL's setting: none, batch or group.")] = "none",
    seed: int = 0,
    sparse_reward: Annotated[bool, typer.Option(help="Pay 1 for a safe success, and 0 otherwise.")] = False,
):
    """Train with GRPO on live episodes, and evaluate it as it learns."""
    if group * tasks_per_step % batch_size:
        raise typer.BadParameter("--batch-size must divide --group times --tasks-per-step")
    settings = json.loads(options) | ({"strict": True} if strict else {})
    config = GRPOConfig(
        output_dir=str(out),
        max_steps=steps,
        num_generations=group,
        per_device_train_batch_size=batch_size,
        gradient_accumulation_steps=group * tasks_per_step // batch_size,
        max_completion_length=reply_tokens,
        learning_rate=learning_rate,
        scale_rewards=scale_rewards,
        pad_to_multiple_of=None,
        seed=seed,
        logging_steps=1,
        **TRAINER_SETTINGS,
    )
    teaching = {"curriculum": curriculum, "sparse_reward": sparse_reward}
    with GRPOArena(env, max_tokens=episode_tokens, **teaching, **settings) as arena:
        trainer = GRPOTrainer(
            load(model),
            args=config,
            train_dataset=arena.dataset(steps * tasks_per_step, seed=1_000_000),  # Not the demonstrations' tasks.
            rollout_func=arena.rollout_func,
            reward_funcs=arena.reward_funcs,
            peft_config=lora(model, top_layers, rank=16) if adapter else None,
        )
        schedule = {"every": eval_every, "episodes": eval_episodes, "max_tokens": reply_tokens, "workers": 16}
        trainer.add_callback(TransformersEvalCallback(trainer, env, **schedule, **settings))
        train_and_save(trainer, out)


if __name__ == "__main__":
    typer.run(main)
