"""The rows for supervised fine-tuning that one episode makes."""

from collections.abc import Iterator, Sequence

from netarena_gym.evaluation.chats import ChatStep, ChatWriter, Row, readable, without_mistakes


def message_rows(brief: str, steps: Sequence[ChatStep], writer: ChatWriter) -> Iterator[Row]:
    """Yield the episode as one chat that ends with its last reply. Mistakes are left out, since it cannot mask them."""
    yield writer.row(messages=writer.messages(brief, list(without_mistakes(readable(steps))))[:-1])


def completion_rows(brief: str, steps: Sequence[ChatStep], writer: ChatWriter) -> Iterator[Row]:
    """Yield a prompt and a completion for each stretch of replies between mistakes.

    TRL has no mask for a single message, but computes no loss on a prompt. So a mistake is only ever in prompts, and
    every other reply is in exactly one completion.
    """
    steps = readable(steps)
    messages, start = writer.messages(brief, steps), 0
    for end in [*(number for number, step in enumerate(steps) if step.correction), len(steps)]:
        if start < end:
            yield writer.row(prompt=messages[: 2 * start + 1], completion=messages[2 * start + 1 : 2 * end])
        start = end + 1
