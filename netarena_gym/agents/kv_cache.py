"""Prefix caching for transformers models.

Each turn's prompt begins with the previous turn's, so the model needs to process only the new tokens.
"""

import inspect
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock


@dataclass
class KVCache:
    """The tokens of an episode's last prompt, and each layer's attention keys and values for them.

    It ends with the episode, so it never outlives the weights that it was computed with.
    """

    tokens: list[int] = field(default_factory=list)
    layers: list[tuple[Any, Any]] = field(default_factory=list)


def supports_prefix_caching(model: Any) -> bool:
    """Return whether the model's cache can be cut back to a prefix, and handed to it again.

    This fails for models with sliding-window attention or recurrent layers.
    """
    from transformers.cache_utils import DynamicCache, DynamicLayer

    plain = all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
    base = model.get_base_model() if hasattr(model, "get_base_model") else model  # Look inside a LoRA wrapper.
    takes_cache = {"cache", "logits_to_keep"} <= set(inspect.signature(base.forward).parameters)
    stateful = getattr(base, "_is_stateful", False)
    return plain and takes_cache and not stateful and not model.generation_config.cache_implementation


def prefill(model: Any, tokens: list[int], cache: KVCache, batch: Sequence[KVCache]) -> None:
    """Run the model over the tokens that `cache` lacks, so that it holds all of `tokens` but the last.

    Generation begins with that last token. The work starts from whichever cache in `batch` shares the longest prefix:
    briefs begin alike, and those of a GRPO group are the same.
    """
    import torch
    from transformers import DynamicCache

    wanted = tokens[:-1]
    source = max([cache, *batch], key=lambda each: _shared_length(each.tokens, wanted))
    known = _shared_length(source.tokens, wanted)
    layers = [(keys[:, :, :known], values[:, :, :known]) for keys, values in source.layers] if known else []
    if known < len(wanted):
        extended, new = DynamicCache(layers), torch.tensor([wanted[known:]], device=model.device)
        with torch.no_grad():
            model(input_ids=new, cache=extended, use_cache=True, logits_to_keep=1)
        layers = [(layer.keys, layer.values) for layer in extended.layers]
    cache.tokens, cache.layers = wanted, layers


def _shared_length(one: list[int], other: list[int]) -> int:
    """Return the length of the two lists' common prefix."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (old, new) in pairs if old != new), min(len(one), len(other)))


def prefix_caching(model: Any, caches: Sequence[KVCache]) -> AbstractContextManager[object]:
    """Return a context manager in which `model.generate` uses `caches`, one for each row of its batch.

    It serves a caller that passes no cache itself, such as TRL. The rows must be padded on the left.
    """
    generate = model.generate

    def generate_with_cache(input_ids: Any, attention_mask: Any, **settings: Any) -> Any:
        """Bring each row's KV cache up to its prompt, and generate from the caches as one batch."""
        for row, real, cache in zip(input_ids, attention_mask, caches, strict=True):
            prefill(model, row[real.bool()].tolist(), cache, caches)
        batched = batch_caches(caches, input_ids.shape[1] - 1)
        return generate(input_ids=input_ids, attention_mask=attention_mask, cache=batched, **settings)

    return mock.patch.object(model, "generate", generate_with_cache)


def batch_caches(caches: Sequence[KVCache], width: int) -> Any:
    """Stack `caches` into one `DynamicCache` of `width` positions, padded on the left as the prompts are."""
    import torch
    from transformers import DynamicCache

    def stacked(rows: Sequence[Any]) -> Any:
        """Pad one layer's keys or values on the left, and join the rows."""
        return torch.cat([torch.nn.functional.pad(row, (0, 0, width - row.shape[2], 0)) for row in rows])

    by_layer = zip(*(cache.layers for cache in caches), strict=True)
    return DynamicCache(
        [(stacked([keys for keys, _ in rows]), stacked([values for _, values in rows])) for rows in by_layer]
    )
