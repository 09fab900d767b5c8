"""Turning an episode so far into chat messages: the prompting styles, and the rule for shortening."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from netarena_gym.core.episode import Episode
from netarena_gym.core.messages import Exchange, Messages, build_chat
from netarena_gym.core.text import clip

Style = Literal["zero-shot", "cot", "few-shot", "react"]

_INSTRUCTIONS: dict[Style, str] = {
    "cot": "At each step, first reason step by step about what you have seen and what it rules out. "
    "Then end your reply with the action, in one fenced code block.",
    "react": "At each step, reply in this form and then stop:\n"
    "Thought: what you know, and what to do next\n"
    "Action: the action\n"
    "You will be sent the result as an Observation. Never write one yourself.",
}
_IMAGINED_OBSERVATION = re.compile(r"\n[ \t]*\**Observation\**:")
_EXAMPLE_OUTPUT_CHARACTERS = 1_500
_MIN_CLIPPED_CHARACTERS = 200


@dataclass
class History:
    """One episode so far, from which a model's prompts are built in a prompting style.

    In the zero-shot style, a prompt holds the environment's own text and nothing else.

    Args:
        style: the prompting style.
        brief: the episode's first observation.
        examples: solved episodes to show before the brief, for the few-shot style.
        exchanges: each action so far, with the observation that followed it.
    """

    style: Style
    brief: str
    examples: Sequence[Episode] = ()
    exchanges: list[Exchange] = field(default_factory=list)
    _dropped: int = 0
    """How many of the oldest exchanges are left out."""

    def action_in(self, reply: str) -> str:
        """Return the part of a reply that is sent to the environment.

        ReAct models tend to go on past their action, and to act on an observation that they made up.
        """
        return _IMAGINED_OBSERVATION.split(reply)[0] if self.style == "react" else reply

    def prompts_by_length(self) -> Iterator[Messages]:
        """Yield the whole history as a prompt, and then ever shorter forms of it. Each holds the whole brief.

        First the oldest exchanges are dropped, then the examples, and then the latest exchange is halved again and
        again by cutting its middle. Dropped exchanges and examples stay out of later turns' prompts too, so the server
        does not have to refuse them again.
        """
        yield self._messages()
        while self._dropped < len(self.exchanges) - 1:
            self._dropped += 1
            yield self._messages()
        while self.examples:
            self.examples = self.examples[:-1]
            yield self._messages()
        limit = max(map(len, self.exchanges[-1])) if self.exchanges else 0
        while (limit := limit // 2) >= _MIN_CLIPPED_CHARACTERS:
            yield self._messages(limit)

    def _messages(self, limit: int | None = None) -> Messages:
        """Build the prompt from what has not been dropped, with each exchange's texts cut to `limit` characters."""
        messages: Messages = []
        preamble = ""
        for example in self.examples:
            steps = [
                Exchange(turn.action, clip(turn.observation, _EXAMPLE_OUTPUT_CHARACTERS)) for turn in example.turns
            ]
            messages += build_chat(f"{preamble}Here is a solved example.\n\n{example.brief}", steps)
            # Its last observation opens the next user message, since some templates allow only alternating roles.
            preamble = f"{messages.pop()['content']}\n\nThat example is over. "
        opening = [f"{preamble}Now the real task." if preamble else "", self.brief, _INSTRUCTIONS.get(self.style)]
        if self._dropped:
            opening.append(f"[Your first {self._dropped} steps are left out here, to save room.]")
        label = "Observation: " if self.style == "react" else ""
        steps = []
        for action, observation in self.exchanges[self._dropped :]:
            texts = [action if action.strip() else "(no reply)", label + observation]  # Some servers refuse a blank.
            steps.append(Exchange(*(clip(text, limit or len(text)) for text in texts)))
        return messages + build_chat("\n\n".join(filter(None, opening)), steps)
