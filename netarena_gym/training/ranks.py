"""What the processes of one training run tell each other. With one process, each function is trivial."""

from collections.abc import Sequence
from typing import Any, TypeVar

_T = TypeVar("_T")


def gather(items: Sequence[_T]) -> list[_T]:
    """Return the items of all processes, in the order of their ranks. Every process must call this."""
    from accelerate.utils import gather_object

    return list(gather_object(list(items)))


def from_main(value: _T) -> _T:
    """Return the main process's value. Every process must call this."""
    return gather([value])[0]


def is_sharded(trainer: Any) -> bool:
    """Return whether the model is split over processes, so that each forward pass needs them all."""
    state = trainer.accelerator.state
    is_zero_3 = state.deepspeed_plugin is not None and state.deepspeed_plugin.zero_stage == 3
    parallelism = trainer.accelerator.parallelism_config
    is_split = parallelism is not None and parallelism.total_size > parallelism.dp_replicate_size
    return bool(state.num_processes > 1 and (trainer.is_fsdp_enabled or is_zero_3 or is_split))
