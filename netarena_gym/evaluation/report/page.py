"""Rendering a run's report from the HTML template.

A model's text reaches the page only as compressed data, which the viewer puts into text nodes. On top of that, the
page's content security policy lets it run its own script and load nothing.
"""

import base64
import gzip
import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import Any

import jinja2

from netarena_gym.core.episode import Episode, Turn
from netarena_gym.core.text import clip, printable
from netarena_gym.evaluation.pool import Failure
from netarena_gym.evaluation.report import charts
from netarena_gym.evaluation.suite import Suite
from netarena_gym.evaluation.summary import FAILURE_MODES, Score, duration, grading, kind_names, percent

_EPISODES_IN_A_CHUNK = 25  # The viewer unpacks one chunk at a time, so the page opens at once however long it is.
_REPLY_CHARACTERS = 20_000


def render_report(
    summary: dict[str, Any],
    suite: Suite,
    scores: Sequence[Score],
    episodes: Iterable[Episode],
    failures: Sequence[Failure],
) -> Iterator[bytes]:
    """Yield the report's HTML, piece by piece. `episodes` is read once, and never held whole."""
    files = resources.files(__package__)
    script = (files / "viewer.js").read_text(encoding="utf-8")
    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(percent=percent, duration=duration, count="{:,}".format, printable=printable)
    kinds_of = kind_names(scores)
    rows = [
        [each.index, each.repeat, each.task_id, each.level, kinds_of(each), each.mode, each.commands, each.success]
        for each in sorted(scores, key=lambda score: (score.index, score.repeat))
    ]
    shown = charts.points(summary) if scores else []
    page = templates.from_string((files / "page.html").read_text(encoding="utf-8")).generate(
        summary=summary,
        suite=suite,
        grading=grading(summary),
        modes=[mode for mode in FAILURE_MODES if mode != "cause_left" or summary["strict_episodes"]],
        points=shown,
        axes=scores and [charts.axis(shown, summary["by_kind"], metric) for metric in ("success", "safe")],
        command_bars=scores and charts.command_bars(scores),
        second_bars=scores and charts.second_bars(scores),
        kinds=sorted(summary["by_kind"].items(), key=lambda kind: kind[1]["safe_success_rate"]),
        failures=Counter((failure.source, failure.message) for failure in failures).most_common(10),
        rows=rows,
        chunks=_chunks(episodes),
        style=(files / "page.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return (piece.encode(errors="replace") for piece in page)


def _chunks(episodes: Iterable[Episode]) -> Iterator[tuple[str, str]]:
    """Yield the episodes in groups: each group's `INDEX.REPEAT` keys, and its transcripts as gzipped JSON in base64."""
    remaining = iter(episodes)
    while some := list(itertools.islice(remaining, _EPISODES_IN_A_CHUNK)):
        transcripts = {f"{episode.index}.{episode.repeat}": _transcript(episode) for episode in some}
        packed = gzip.compress(json.dumps(transcripts, separators=(",", ":")).encode(), compresslevel=6, mtime=0)
        yield " ".join(transcripts), base64.b64encode(packed).decode()


def _transcript(episode: Episode) -> dict[str, Any]:
    """Return what the viewer shows of an episode, as JSON data."""
    return {
        **episode.model_dump(include={"env", "part", "reward", "seconds", "diagram", "broken_at_end"}),
        **episode.model_dump(include={"is_cause_fixed", "changes"}),
        "is_strict": episode.is_strict,
        "seed": str(episode.seed),  # JavaScript would round a large number.
        "brief": printable(episode.brief),
        "turns": [_turn(turn) for turn in episode.turns],
    }


def _turn(turn: Turn) -> dict[str, Any]:
    """Return what the viewer shows of a step, as JSON data."""
    return {
        **turn.model_dump(include={"reward", "reward_terms", "valid_action", "effects", "cut_short"}),
        "action": clip(printable(turn.action), _REPLY_CHARACTERS),
        "observation": printable(turn.observation),
    }
