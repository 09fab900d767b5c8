"""One training run for each named set-up, in one process or under `torchrun`: `MODEL OUT SETUP...`."""

import json
import os
import sys
from pathlib import Path

import torch
from accelerate import DistributedType
from accelerate.state import AcceleratorState, PartialState
from torch.distributed.tensor import DTensor
from transformers import AutoModelForCausalLM
from trl import GRPOConfig, GRPOTrainer

from netarena_gym.training import GRPOArena, TransformersEvalCallback
from tests.training.stand_ins import vllm_replaced
from tests.training.support import ON_CPU, TINY_NETWORK, tokenizer_of

BACK_ENDS = {
    "server": {"use_vllm": True, "vllm_mode": "server", "vllm_server_host": "127.0.0.1"},
    "colocate": {"use_vllm": True, "vllm_mode": "colocate"},
    "sleeping": {"use_vllm": True, "vllm_mode": "colocate", "vllm_enable_sleep_mode": True},
    "parallel": {"use_vllm": True, "vllm_mode": "colocate", "vllm_tensor_parallel_size": 2},
    "transformers": {"max_completion_length": 4},
}
FSDP = {"fsdp": True, "fsdp_config": {"version": 2}}


def allow_fsdp_on_a_cpu():
    """PyTorch shards a model on any device, but accelerate asks it to only on accelerators."""
    initialise = AcceleratorState.__init__

    def initialise_with_fsdp(state, *arguments, **settings):
        initialise(state, *arguments, **settings)
        if settings.get("fsdp_plugin") and state.distributed_type == DistributedType.MULTI_CPU:
            state.fsdp_plugin = settings["fsdp_plugin"]
            state.distributed_type = PartialState._shared_state["distributed_type"] = DistributedType.FSDP

    AcceleratorState.__init__ = initialise_with_fsdp


def run(model, out, setup):
    """Train for two steps on one group of four, and return what this process saw.

    A set-up is `BACK_END-ROUTE`, with `-fsdp` for a sharded model.
    """
    back_end, route, *sharded = setup.split("-")
    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    settings = {**ON_CPU, "max_completion_length": 400, **BACK_ENDS[back_end], **(FSDP if sharded else {})}
    if world > 1:
        settings |= {"ddp_backend": "gloo", "use_cpu": not torch.cuda.is_available()}
    options = {"max_steps": 4 if settings.get("use_vllm") else 2, **TINY_NETWORK}
    rows = 4 // world
    with (
        vllm_replaced(model, first_row=rank * rows if back_end in ("colocate", "sleeping") else 0) as engine,
        GRPOArena("routing", curriculum=True, **options) as arena,
    ):
        trainer = GRPOTrainer(
            AutoModelForCausalLM.from_pretrained(model, attention_dropout=0.0),
            args=GRPOConfig(
                str(out),
                max_steps=2,
                num_generations=4,
                per_device_train_batch_size=rows,
                learning_rate=0.01,
                **settings,
            ),
            processing_class=tokenizer_of(model, tools=route == "environment_factory"),
            train_dataset=arena.dataset(2),
            reward_funcs=arena.reward_funcs,
            **{route: getattr(arena, route)},
        )
        # Three tasks in batches of one leave the second process with an empty batch.
        schedule = {"every": 9, "episodes": 3, "workers": 1, "max_tokens": settings["max_completion_length"]}
        trainer.add_callback(TransformersEvalCallback(trainer, "routing", **schedule, **options))
        trainer.train()
    weights = [each.full_tensor() if isinstance(each, DTensor) else each for each in trainer.model.parameters()]
    return {
        "log": trainer.state.log_history,
        "weights": sum(each.abs().sum().item() for each in weights),
        "is_sharded": any(isinstance(each, DTensor) for each in trainer.model.parameters()),
        "curriculum": trainer.state.stateful_callbacks["NetArenaCurriculum"],
        "batches": [[temperature, len(prompts)] for temperature, prompts in engine.requests],
    }


if __name__ == "__main__":
    model, out, *setups = sys.argv[1:]
    allow_fsdp_on_a_cpu()
    for setup in setups:
        try:
            seen = run(model, Path(out, setup), setup)
        except ValueError as error:
            seen = {"refused": str(error)}
        Path(out, f"{setup}.{os.environ['RANK']}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()
