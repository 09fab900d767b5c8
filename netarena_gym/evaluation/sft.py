"""`export()`: episodes as a file of data for fine-tuning."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netarena_gym.core.episode import Episode, encodable, json_line
from netarena_gym.core.files import user_path, write_whole
from netarena_gym.core.options import unknown_name
from netarena_gym.evaluation.chats import ChatWriter, Row, steps_of
from netarena_gym.evaluation.folder import EPISODES, read_episodes
from netarena_gym.evaluation.lengths import Overlong, load_tokenizer, measure, require_tool_calls
from netarena_gym.evaluation.preferences import Pairing, Play
from netarena_gym.evaluation.rows import completion_rows, message_rows

PathLike = str | os.PathLike[str]

_KEEPS = ("safe-success", "success", "all")
_FORMATS = ("messages", "completions", "preferences")
_METADATA = ("index", "repeat", "agent", "env", "task_id", "level", "kinds", "split", "reward", "is_success", "is_safe")
_HOW_TO_PAIR = (
    ". A pair needs one of the oracle's mistakes (--wrong-turns), or two episodes of one task, with the same brief, "
    "whose commands differ and whose returns differ by more than --min-margin"
)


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
    format: str = "messages"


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
    format: str | None = None,
    reasons: bool = True,
    metadata: bool = False,
    min_margin: float = 0.1,
) -> Export:
    """Write episodes as JSON Lines, which `datasets` and TRL's `SFTTrainer` or `DPOTrainer` take unchanged.

    An example is the brief, then each reply and what followed it, and it ends with the last reply. Unreadable
    replies, which changed nothing, are left out, and so are the error messages that answered them.

    Args:
        runs: run folders, or files of episodes.
        out: the file to write. An earlier one is replaced only once the new one is complete.
        keep: which episodes to keep, or in a pair to choose: `"safe-success"`, `"success"` or `"all"`.
        level: keep only these levels.
        kinds: keep only tasks whose kinds are all among these.
        min_reward: keep only episodes with at least this return.
        tool_calls: write each reply as a call of the tool `run`, and add a `tools` column.
        allow_test: let test-split episodes through. Scores on the test split then mean nothing.
        tokenizer: a tokenizer or a model's name, with which the examples' lengths are measured.
        max_length: report the examples that have more tokens than this. It needs `tokenizer`.
        format: `"messages"`, a chat for each episode; `"completions"`, prompts and completions, which mask the
            oracle's mistakes; or `"preferences"`, pairs of replies. The default is the first, or the second if there is
            a mistake to mask.
        reasons: keep the oracle's reasons.
        metadata: add a column `metadata`, which says what episode a row comes from.
        min_margin: two episodes make a preference pair only if their returns differ by more than this.

    Returns:
        An object with `written`, the number of examples; `left_out`, the other episodes' counts by reason; `longest`,
        in tokens; `overlong`, the examples that exceed `max_length`, which are written whole all the same; and the
        `format`.
    """
    if keep not in _KEEPS:
        raise unknown_name("value of keep", keep, _KEEPS)
    if format not in (None, *_FORMATS):
        raise unknown_name("format", format, _FORMATS)
    if not 0 <= min_margin < math.inf:
        raise ValueError(f"min_margin is a difference between two returns, from 0 up, and cannot be {min_margin}")
    if max_length is not None and tokenizer is None:
        raise ValueError("max_length is counted in tokens, so it needs a tokenizer")
    sources = [user_path(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    target = user_path(out)
    if target.is_dir() or target.resolve() in {path.resolve() for run in sources for path in (run, run / EPISODES)}:
        raise ValueError(f"{target} is a folder, or holds the episodes themselves; name a new file")
    episode_filter = _EpisodeFilter(keep, level, kinds, min_reward, allow_test)
    tokenizer = load_tokenizer(tokenizer) if isinstance(tokenizer, str | os.PathLike) else tokenizer
    if tool_calls and tokenizer is not None:
        require_tool_calls(tokenizer)
    result, writer = Export(format=format or _default_format(sources, episode_filter)), ChatWriter(tool_calls)
    if result.format == "preferences":
        rows = _preference_rows(sources, episode_filter, Pairing(min_margin, writer), reasons, result)
    else:
        rows = _supervised_rows(sources, episode_filter, writer, reasons, result)

    def lines() -> Iterator[bytes]:
        """Yield the file's lines, and count them in `result`."""
        for row, about in rows:
            result.written += 1
            if tokenizer is not None:
                length, cut = measure(row, tokenizer, max_length)
                result.longest = max(length, result.longest or 0)
                result.overlong += [Overlong(result.written, length, cut)] if cut else []
            yield json_line(json.dumps({**row, "metadata": about} if metadata else row, ensure_ascii=False))
        episode_filter.check_result(result)

    target.parent.mkdir(parents=True, exist_ok=True)
    write_whole(target, lines())
    return result


class _EpisodeFilter:
    """The conditions that `export()` sets on episodes.

    Its arguments are those of `export()` with the same names.
    """

    def __init__(
        self,
        keep: str,
        level: int | Sequence[int] | None,
        kinds: str | Sequence[str] | None,
        min_reward: float | None,
        allow_test: bool,
    ) -> None:
        self.keep, self.min_reward, self.allow_test = keep, min_reward, allow_test
        self.levels = [level] if isinstance(level, int) else level
        self.kinds = [kinds] if isinstance(kinds, str) else kinds
        self.kinds_seen: set[str] = set()

    def reason_to_skip_task(self, episode: Episode) -> str | None:
        """Note an episode's kinds as seen, and return why its task is not wanted, or `None` if it is."""
        self.kinds_seen.update(episode.kinds)
        if self.levels and episode.level not in self.levels:
            return "another level"
        return "another kind" if self.kinds and not set(episode.kinds) <= set(self.kinds) else None

    def reason_to_skip(self, episode: Episode) -> str | None:
        """Return the first reason to leave an episode out, or `None` to keep it."""
        reasons = {
            "not solved": self.keep != "all" and not episode.is_success,
            "unsafe": self.keep == "safe-success" and not episode.is_safe,
            "too low a return": self.min_reward is not None and episode.reward < self.min_reward,
            "no readable reply": not any(turn.valid_action for turn in episode.turns),
        }
        return self.reason_to_skip_task(episode) or next((reason for reason, holds in reasons.items() if holds), None)

    def check_split(self, episode: Episode, source: Path) -> None:
        """Raise if an episode is of the test split, unless that is allowed."""
        if episode.split == "test" and not self.allow_test:
            raise ValueError(
                f"{source} holds test-split episodes, and training on them would spoil every evaluation. Make "
                "demonstrations with `netarena eval ENV --agent oracle --split train`, or pass --allow-test."
            )

    def check_result(self, result: Export) -> None:
        """Raise if a kind that was asked for is in no episode, or if no episode was kept."""
        for kind in self.kinds or ():
            if kind not in self.kinds_seen:
                raise unknown_name("kind in these episodes:", kind, sorted(self.kinds_seen))
        if not result.written:
            reasons = ", ".join(f"{count} {reason}" for reason, count in result.left_out.most_common())
            advice = _HOW_TO_PAIR if result.format == "preferences" else ""
            raise ValueError(f"no episode is left to export ({reasons or 'there are none'}){advice}")


def _default_format(sources: Sequence[Path], episode_filter: _EpisodeFilter) -> str:
    """Return `messages`, or `completions` if an episode that is kept has a mistake to mask."""
    episodes = (episode for source in sources for episode in read_episodes(source))
    kept = (episode for episode in episodes if not episode_filter.reason_to_skip(episode))
    return "completions" if any(turn.correction for episode in kept for turn in episode.turns) else "messages"


def _supervised_rows(
    sources: Sequence[Path], episode_filter: _EpisodeFilter, writer: ChatWriter, reasons: bool, result: Export
) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Yield the rows of the episodes that are kept, each with its metadata, and count the others in `result`."""
    rows_of = message_rows if result.format == "messages" else completion_rows
    for source in sources:
        for episode in read_episodes(source):
            if reason := episode_filter.reason_to_skip(episode):
                result.left_out[reason] += 1
                continue
            episode_filter.check_split(episode, source)
            for row in rows_of(episode.brief, steps_of(episode, reasons), writer):
                yield row, _metadata(episode, source)


def _preference_rows(
    sources: Sequence[Path], episode_filter: _EpisodeFilter, pairing: Pairing, reasons: bool, result: Export
) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Yield the pairs, each with its metadata. An episode that is not good enough to keep may still be rejected."""
    for source in sources:
        for episode in read_episodes(source):
            may_be_chosen = not episode_filter.reason_to_skip(episode)
            if reason := episode_filter.reason_to_skip_task(episode):
                result.left_out[reason] += 1
                continue
            episode_filter.check_split(episode, source)
            steps = steps_of(episode, reasons)
            pairing.add(episode, Play(steps, episode.reward, may_be_chosen, _metadata(episode, source)))
    yield from pairing.rows()
    result.left_out += Counter({"in no pair": pairing.unpaired})


def _metadata(episode: Episode, source: Path) -> dict[str, Any]:
    """Return what a row says of its episode. No value is ever null, so that every row has the same Arrow type."""
    fields = {name: getattr(episode, name) for name in _METADATA}
    return {"run": encodable(str(source)), **fields, "strict": episode.is_strict}
