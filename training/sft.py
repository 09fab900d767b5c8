"""Fine-tune a language model on the oracle's demonstrations: `python training/sft.py --out runs/sft`.

With `--model scratch` it trains a tiny model from random weights, which is fast enough for GRPO on a CPU.
Grading is strict by default, so that the model learns from the briefs that `grpo.py` gives it, and its evaluation does
not count a workaround as a repair.
"""

import json
from pathlib import Path
from typing import Annotated

import torch
import trl.trainer.utils
import typer
from datasets import load_dataset
from peft import LoraConfig, PeftModel
from scratch import save_new_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

from netarena_gym.evaluation import evaluate, export
from netarena_gym.training import TransformersEvalCallback

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Small networks and six kinds of three families keep episodes short enough for a CPU.
EASY_ROUTING = {
    "level": 1,
    "routers": 1,
    "subnets": 2,
    "hosts_per_subnet": 2,
    "max_steps": 8,
    "kinds": [
        *("forwarding_sysctl", "forwarding_rule", "interface_down"),
        *("mtu_too_small", "address_missing", "address_wrong_mask"),
    ],
}

ON_GPU = torch.cuda.is_available()
TRAINER_SETTINGS = {
    "use_cpu": not ON_GPU,
    "bf16": ON_GPU,
    "activation_checkpointing": ON_GPU,
    "save_strategy": "no",
    "report_to": "none",
}
if not ON_GPU:
    # TRL 1.20 skips the logits of untrained positions only where it has Triton. They are a quarter of a step's time.
    trl.trainer.utils._use_triton = lambda device: True


def load(model):
    """Load a causal language model, in half precision on a GPU and in full precision on a CPU."""
    return AutoModelForCausalLM.from_pretrained(model, dtype=torch.bfloat16 if ON_GPU else torch.float32)


def lora(model, top_layers, rank):
    """Return the LoRA configuration that adapts a model's top layers.

    Layers below the adapted ones need no backward pass, which is most of the cost.
    """
    layers = range(AutoConfig.from_pretrained(model).num_hidden_layers)
    return LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
        layers_to_transform=list(layers[-top_layers:]),
    )


def demonstrate(out, env, options, episodes):
    """Play the oracle on training tasks into the run folder `out`, and return that folder."""
    evaluate(env, "oracle", out=out, episodes=episodes, options={**options, "split": "train"})
    return out


def make_trainer(out, model, runs, *, top_layers=12, batch_size=1, learning_rate=5e-4, epochs=1):
    """Export the episodes of `runs`, and return a trainer that trains `model` on them, or a new one for "scratch"."""
    if from_scratch := model == "scratch":
        export(runs, out / "data.jsonl")
        model = save_new_model(out / "untrained", out / "data.jsonl")
    tokenizer = AutoTokenizer.from_pretrained(model)
    exported = export(runs, out / "data.jsonl", tokenizer=tokenizer)
    return SFTTrainer(
        load(model),
        args=SFTConfig(
            output_dir=str(out),
            assistant_only_loss=True,
            max_length=exported.longest,  # TRL's default of 1,024 would cut off the repairs.
            num_train_epochs=epochs,
            per_device_train_batch_size=batch_size,
            learning_rate=learning_rate,
            warmup_steps=0.02,
            adam_beta2=0.99,
            logging_steps=10,
            **TRAINER_SETTINGS,
        ),
        train_dataset=load_dataset("json", data_files=str(out / "data.jsonl"), split="train"),
        processing_class=tokenizer,
        peft_config=None if from_scratch else lora(model, top_layers, rank=32),
    )


def train_and_save(trainer, out):
    """Train, and save the model as `out/model`. An adapter is merged into that, and is also saved alone in `out`."""
    trainer.train()
    trainer.save_state()
    if not isinstance(trainer.model, PeftModel):
        trainer.save_model(str(out / "model"))
        return
    trainer.save_model()
    if trainer.is_world_process_zero():
        trainer.model.merge_and_unload().save_pretrained(out / "model")
        trainer.processing_class.save_pretrained(out / "model")


def main(
    out: Path = Path("runs/sft"),
    model: str = SMALL_MODEL,
    env: str = "routing",
    options: Annotated[str, typer.Option(help="The environment's, as JSON.")] = json.dumps(EASY_ROUTING),
    demonstrations: int = 256,
    batch_size: int = 1,
    learning_rate: float = 5e-4,
    top_layers: Annotated[int, typer.Option(help="Adapt only so many layers; 0 for all.")] = 12,
    eval_every: int = 128,
    eval_episodes: int = 60,
    reply_tokens: int = 72,
    strict: Annotated[bool, typer.Option(help="Pay only for repairs of the cause.")] = True,
    epochs: float = 1,
):
    """Make demonstrations, fine-tune a model on them, and evaluate it as it learns."""
    settings = json.loads(options) | ({"strict": True} if strict else {})
    runs = [demonstrate(out / "oracle", env, settings, demonstrations)]
    optimiser = {"batch_size": batch_size, "learning_rate": learning_rate, "epochs": epochs}
    trainer = make_trainer(out, model, runs, top_layers=top_layers, **optimiser)
    schedule = {"every": eval_every, "episodes": eval_episodes, "max_tokens": reply_tokens, "workers": 16}
    trainer.add_callback(TransformersEvalCallback(trainer, env, **schedule, **settings))
    train_and_save(trainer, out)


if __name__ == "__main__":
    typer.run(main)
