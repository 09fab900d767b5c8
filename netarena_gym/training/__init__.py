"""Adapters and callbacks for trainers. A trainer's library is imported only when its adapter is used."""

import importlib
from typing import TYPE_CHECKING, Any

from netarena_gym.training.grpo import GRPOArena

if TYPE_CHECKING:
    from netarena_gym.training.sb3_callback import SB3EvalCallback
    from netarena_gym.training.transformers_callback import TransformersEvalCallback

__all__ = ["GRPOArena", "SB3EvalCallback", "TransformersEvalCallback"]

_LAZY = {"SB3EvalCallback": "sb3_callback", "TransformersEvalCallback": "transformers_callback"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
