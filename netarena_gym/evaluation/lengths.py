"""Measuring exported rows with a model's tokenizer."""

import os
from typing import Any, NamedTuple

from netarena_gym.core.errors import SetupError
from netarena_gym.core.extras import require_extra
from netarena_gym.core.messages import TOOL, Exchange, build_chat
from netarena_gym.evaluation.chats import Row


class Overlong(NamedTuple):
    """A note of an exported example that is longer than `max_length`: its line in the file, and its length."""

    line: int
    tokens: int
    replies_cut: int
    """How many replies a trainer would lose, wholly or in part. The repair is in the last."""


def measure(row: Row, tokenizer: Any, max_length: int | None) -> tuple[int, int]:
    """Return a row's length in tokens, and how many of the replies that it trains on end past `max_length`.

    A preference pair is as long as its longer side.
    """
    prompt = row.get("prompt", [])
    chats = [prompt + row[column] for column in ("messages", "completion", "chosen", "rejected") if column in row]

    def tokens(messages: list[Any]) -> int:
        """Return the number of tokens in some messages."""
        return len(tokenizer.apply_chat_template(messages, tools=row.get("tools"), return_dict=False))

    length = max(map(tokens, chats))
    if max_length is None or length <= max_length:
        return length, 0
    ends = (chat[: n + 1] for chat in chats for n in range(len(prompt), len(chat)) if chat[n]["role"] == "assistant")
    return length, sum(tokens(each) > max_length for each in ends)


def require_tool_calls(tokenizer: Any) -> None:
    """Raise if the tokenizer's chat template leaves tool calls out."""
    messages = build_chat("?", [Exchange("canary", "")], tool_calls=True)[:-1]
    if "canary" not in tokenizer.apply_chat_template(messages, tools=[TOOL], tokenize=False):
        raise ValueError("this tokenizer's chat template drops tool calls; export plain turns, or use another template")


def load_tokenizer(name: str | os.PathLike[str]) -> Any:
    """Load a tokenizer by its model's name or its folder."""
    require_extra("hf", "transformers")
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot load the tokenizer {name!r}: {' '.join(str(error).split())}") from None
