"""Preference pairs: a better and a worse reply to the same history.

`DPOTrainer` computes its loss on every token after the prompt, whoever wrote it. So each side of a pair is one reply,
and all observations are in the prompt.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from netarena_gym.core.episode import Episode
from netarena_gym.evaluation.chats import ChatStep, ChatWriter, Row, readable, without_mistakes


class Play(NamedTuple):
    """What pairing needs of one episode."""

    steps: list[ChatStep]
    reward: float
    may_be_chosen: bool
    metadata: dict[str, Any]


class PreferencePair(NamedTuple):
    """Two replies to one history, with the episodes that they come from."""

    history: list[ChatStep]
    chosen: ChatStep
    rejected: ChatStep
    better: Play
    worse: Play


class Pairing:
    """Collects episodes by their task, and makes pairs of them.

    Args:
        min_margin: how much higher one episode's return must be for it to count as better than another.
        writer: writes the pairs' messages.

    Attributes:
        unpaired: how many episodes are in no pair, once `rows()` has been read to its end.
    """

    def __init__(self, min_margin: float, writer: ChatWriter) -> None:
        self._min_margin, self._writer = min_margin, writer
        self._plays: defaultdict[tuple[str, str], list[Play]] = defaultdict(list)
        self.unpaired = 0

    def add(self, episode: Episode, play: Play) -> None:
        """Take in an episode. It is compared only with those of the same task and brief, which has the rules."""
        self._plays[episode.brief, episode.task_id].append(play)

    def rows(self) -> Iterator[tuple[Row, dict[str, Any]]]:
        """Yield each distinct pair as a row, with its metadata."""
        for (brief, _), plays in self._plays.items():
            pairs = [pair for play in plays for pair in (*_of_mistakes(play), *self._of_returns(play, plays))]
            self.unpaired += len(plays) - len({id(play) for pair in pairs for play in (pair.better, pair.worse)})
            written: set[tuple[str, ...]] = set()
            for history, chosen, rejected, better, worse in pairs:
                if (key := tuple(step.text for step in (*history, chosen, rejected))) not in written:
                    written.add(key)
                    sides = {"chosen": self._writer.reply(chosen), "rejected": self._writer.reply(rejected)}
                    about = {"pair": "mistake" if better is worse else "return", "rejected": worse.metadata}
                    yield (
                        self._writer.row(prompt=self._writer.messages(brief, history), **sides),
                        better.metadata | about,
                    )

    def _of_returns(self, worse: Play, plays: list[Play]) -> list[PreferencePair]:
        """Return at most one pair, in which `worse` parts from the better episode that it follows the longest."""
        # Rounded, since the same terms in another order do not sum to the same float.
        rivals = (e for e in plays if e.may_be_chosen and round(e.reward - worse.reward, 9) > self._min_margin)
        pairs = [pair for better in rivals if (pair := _parting(better, worse))]
        return [max(pairs, key=lambda pair: (len(pair.history), pair.better.reward))] if pairs else []


def _of_mistakes(play: Play) -> Iterator[PreferencePair]:
    """Yield each of the oracle's mistakes against the action that it should have been."""
    steps = readable(play.steps) if play.may_be_chosen else []
    for number, step in enumerate(steps):
        if step.correction:
            yield PreferencePair(steps[:number], step.corrected(), step, play, play)


def _parting(better: Play, worse: Play) -> PreferencePair | None:
    """Return the first replies of two episodes that run different commands, if there are any.

    Until then the network is in the same state in both, whatever words came with the commands.
    """
    ours, theirs = list(without_mistakes(readable(better.steps))), without_mistakes(worse.steps)
    for number, (chosen, rejected) in enumerate(zip(ours, theirs, strict=False)):
        if chosen.commands != rejected.commands:
            return PreferencePair(ours[:number], chosen, rejected, better, worse)
    return None
