"""Fine-tune a language model on the oracle's demonstrations: `python training/sft.py --out runs/sft`."""

import json
from pathlib import Path
from typing import Annotated

import torch
import typer
from datasets import load_dataset
from peft import LoraConfig
from transformers import AutoConfig, AutoTokenizer
from trl import SFTConfig, SFTTrainer

from netarena_gym.evaluation import evaluate, export
from netarena_gym.training import TransformersEvalCallback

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


def main(
    out: Path = Path("runs/sft"),
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    env: str = "routing",
    options: Annotated[str, typer.Option(help="The environment's, as JSON.")] = json.dumps(EASY_ROUTING),
    demonstrations: int = 400,
    batch_size: int = 1,
    accumulate: int = 2,
    learning_rate: float = 1e-3,
    top_layers: Annotated[int, typer.Option(help="Adapt only so many layers; 0 for all.")] = 10,
    eval_every: int = 100,
    eval_episodes: int = 60,
    reply_tokens: int = 96,
):
    settings = json.loads(options)
    evaluate(env, "oracle", out=out / "oracle", episodes=demonstrations, options={**settings, "split": "train"})
    tokenizer = AutoTokenizer.from_pretrained(model)
    exported = export(out / "oracle", out / "data.jsonl", tokenizer=tokenizer)

    layers = range(AutoConfig.from_pretrained(model).num_hidden_layers)
    on_gpu = torch.cuda.is_available()
    trainer = SFTTrainer(
        model,
        args=SFTConfig(
            output_dir=str(out),
            assistant_only_loss=True,
            max_length=exported.longest,  # TRL's default of 1,024 would cut off the repairs.
            num_train_epochs=1,
            per_device_train_batch_size=batch_size,
            gradient_accumulation_steps=accumulate,
            learning_rate=learning_rate,
            gradient_checkpointing=on_gpu,
            use_cpu=not on_gpu,
            bf16=on_gpu,
            logging_steps=10,
            save_strategy="no",
            report_to="none",
        ),
        train_dataset=load_dataset("json", data_files=str(out / "data.jsonl"), split="train"),
        processing_class=tokenizer,
        peft_config=LoraConfig(
            r=32,
            lora_alpha=64,
            target_modules=["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
            layers_to_transform=list(layers[-top_layers:]),
        ),
    )
    trainer.add_callback(
        TransformersEvalCallback(
            trainer, env, every=eval_every, episodes=eval_episodes, max_tokens=reply_tokens, **settings
        )
    )
    trainer.train()
    trainer.save_state()
    trainer.model.merge_and_unload().save_pretrained(out / "model")
    tokenizer.save_pretrained(out / "model")


if __name__ == "__main__":
    typer.run(main)
