"""Episodes as data for supervised fine-tuning."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from netarena_gym.agents.base import require_extra
from netarena_gym.core.episode import Episode, json_line
from netarena_gym.core.errors import SetupError
from netarena_gym.core.files import write_whole
from netarena_gym.core.messages import TOOL, Exchange, build_chat
from netarena_gym.core.options import unknown_name
from netarena_gym.evaluation.folder import EPISODES, read_episodes

PathLike = str | os.PathLike[str]

_KEEPS = ("safe-success", "success", "all")


class Overlong(NamedTuple):
    """A note of an exported example that is longer than `max_length`: its line in the file, and its length."""

    line: int
    tokens: int
    replies_cut: int
    """How many replies a trainer would lose, wholly or in part. The repair is in the last."""


@dataclass
class Export:
    """The result of `export()`: how many examples it wrote, which episodes it left out, and the examples' lengths."""

    written: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """How many episodes were left out, by reason."""
    longest: int | None = None
    """The longest example's length in tokens, if a tokenizer was given."""
    overlong: list[Overlong] = field(default_factory=list)
    """The examples that are longer than `max_length`. They are written whole all the same."""


def export(
    runs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    keep: str = "safe-success",
    level: int | Sequence[int] | None = None,
    kinds: str | Sequence[str] | None = None,
    min_reward: float | None = None,
    tool_calls: bool = False,
    allow_test: bool = False,
    tokenizer: Any = None,
    max_length: int | None = None,
) -> Export:
    """Write episodes as JSON Lines of `{"messages": [...]}`, which `datasets` and `SFTTrainer` take unchanged.

    An example is the brief, then each reply and what followed it, and it ends with the last reply. Unreadable
    replies, which changed nothing, are left out, and so are the error messages that answered them.

    Args:
        runs: run folders, or files of episodes.
        out: the file to write. An earlier one is replaced only once the new one is complete.
        keep: which episodes to keep: `"safe-success"`, `"success"` or `"all"`.
        level: keep only these levels.
        kinds: keep only tasks whose kinds are all among these.
        min_reward: keep only episodes with at least this return.
        tool_calls: write each reply as a call of the tool `run`, and add a `tools` column.
        allow_test: let test-split episodes through. Scores on the test split then mean nothing.
        tokenizer: a tokenizer or a model's name, with which the examples' lengths are measured.
        max_length: report the examples that have more tokens than this. It needs `tokenizer`.

    Returns:
        An object with `written`, the number of examples; `left_out`, the other episodes' counts by reason; `longest`,
        in tokens; and `overlong`, the examples that exceed `max_length`, which are written whole all the same.
    """
    if keep not in _KEEPS:
        raise unknown_name("value of keep", keep, _KEEPS)
    if max_length is not None and tokenizer is None:
        raise ValueError("max_length is counted in tokens, so it needs a tokenizer")
    sources = [Path(run).expanduser() for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    target = Path(out).expanduser()
    if target.is_dir() or target.resolve() in {path.resolve() for run in sources for path in (run, run / EPISODES)}:
        raise ValueError(f"{target} is a folder, or holds the episodes themselves; name a new file")
    episode_filter = _EpisodeFilter(keep, level, kinds, min_reward)
    tokenizer = _loaded(tokenizer) if isinstance(tokenizer, str | os.PathLike) else tokenizer
    if tool_calls and tokenizer is not None:
        _require_tool_calls(tokenizer)
    result = Export()

    def lines() -> Iterator[bytes]:
        """Yield the file's lines, and count them in `result`."""
        for source in sources:
            for episode in read_episodes(source):
                if reason := episode_filter.reason_to_skip(episode):
                    result.left_out[reason] += 1
                    continue
                if episode.split == "test" and not allow_test:
                    raise ValueError(
                        f"{source} holds test-split episodes, and training on them would spoil every evaluation. Make "
                        "demonstrations with `netarena eval ENV --agent oracle --split train`, or pass --allow-test."
                    )
                example = _example(episode, tool_calls)
                result.written += 1
                if tokenizer is not None:
                    _measure(example, tokenizer, max_length, result)
                yield json_line(json.dumps(example, ensure_ascii=False))
        episode_filter.check_result(result)

    target.parent.mkdir(parents=True, exist_ok=True)
    write_whole(target, lines())
    return result


class _EpisodeFilter:
    """The conditions that `export()` sets on episodes.

    Its arguments are those of `export()` with the same names.
    """

    def __init__(
        self, keep: str, level: int | Sequence[int] | None, kinds: str | Sequence[str] | None, min_reward: float | None
    ) -> None:
        self.keep, self.min_reward = keep, min_reward
        self.levels = [level] if isinstance(level, int) else level
        self.kinds = [kinds] if isinstance(kinds, str) else kinds
        self.kinds_seen: set[str] = set()

    def reason_to_skip(self, episode: Episode) -> str | None:
        """Note an episode's kinds as seen, and return the first reason to leave it out, or `None` to keep it."""
        self.kinds_seen.update(episode.kinds)
        reasons = {
            "another level": self.levels and episode.level not in self.levels,
            "another kind": self.kinds and not set(episode.kinds) <= set(self.kinds),
            "not solved": self.keep != "all" and not episode.is_success,
            "unsafe": self.keep == "safe-success" and not episode.is_safe,
            "too low a return": self.min_reward is not None and episode.reward < self.min_reward,
            "no readable reply": not any(turn.valid_action for turn in episode.turns),
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def check_result(self, result: Export) -> None:
        """Raise if a kind that was asked for is in no episode, or if no episode was kept."""
        for kind in self.kinds or ():
            if kind not in self.kinds_seen:
                raise unknown_name("kind in these episodes:", kind, sorted(self.kinds_seen))
        if not result.written:
            reasons = ", ".join(f"{count} {reason}" for reason, count in result.left_out.most_common())
            raise ValueError(f"no episode is left to export ({reasons or 'there are none'})")


def _example(episode: Episode, tool_calls: bool) -> dict[str, Any]:
    """Return an episode as one training example, which ends with the last readable reply."""
    exchanges = [
        Exchange("\n".join(effect.command for effect in turn.effects) if tool_calls else turn.action, turn.observation)
        for turn in episode.turns
        if turn.valid_action
    ]
    messages = build_chat(episode.brief, exchanges, tool_calls=tool_calls)
    return {"messages": messages[:-1], **({"tools": [TOOL]} if tool_calls else {})}


def _measure(example: dict[str, Any], tokenizer: Any, max_length: int | None, result: Export) -> None:
    """Count an example's tokens, and note in `result` if it is the longest or too long."""
    messages = example["messages"]

    def tokens(count: int) -> list[int]:
        """Return the token IDs of the first `count` messages."""
        return list(tokenizer.apply_chat_template(messages[:count], tools=example.get("tools"), return_dict=False))

    length = len(tokens(len(messages)))
    result.longest = max(length, result.longest or 0)
    if max_length is not None and length > max_length:
        cut = sum(len(tokens(count)) > max_length for count in range(2, len(messages) + 1, 2))
        result.overlong.append(Overlong(result.written, length, cut))


def _require_tool_calls(tokenizer: Any) -> None:
    """Raise if the tokenizer's chat template leaves tool calls out."""
    messages = build_chat("?", [Exchange("canary", "")], tool_calls=True)[:-1]
    if "canary" not in tokenizer.apply_chat_template(messages, tools=[TOOL], tokenize=False):
        raise ValueError("this tokenizer's chat template drops tool calls; export plain turns, or use another template")


def _loaded(name: PathLike) -> Any:
    """Load a tokenizer by its model's name or its folder."""
    require_extra("hf", "transformers")
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot load the tokenizer {name!r}: {' '.join(str(error).split())}") from None
