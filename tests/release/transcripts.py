"""Golden transcripts: all that an episode shows and earns, apart from the commands' own output and timing."""

import json
import lzma
from pathlib import Path

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/transcripts.jsonl.xz"))


def read_transcripts(release):
    with lzma.open(release / "transcripts.jsonl.xz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def transcribe(env, seed, options, actions=None):
    """Play `actions`, or the oracle's, and return the transcript as JSON data."""
    core = env.unwrapped
    brief, info = env.reset(seed=seed, options=options)
    transcript = {
        "task_id": info["task_id"],
        "split": core.task.split,
        "brief": brief,
        "rendering": env.render(),
        "broken": _broken(core),
        "steps": [_step(env, action) for action in actions or core.solution()],
    }
    return json.loads(json.dumps(transcript))


def transcribe_run(episodes):
    """What a run's episodes must keep, as JSON data."""
    return [
        {
            "task_id": episode.task_id,
            "brief": episode.brief,
            "actions": [turn.action for turn in episode.turns],
            "rewards": [turn.reward for turn in episode.turns],
        }
        for episode in episodes
    ]


def _step(env, action):
    observation, reward, terminated, truncated, info = env.step(action)
    effects = env.unwrapped.effects
    output = {line for effect in effects for line in effect.output.splitlines()}
    return {
        "action": action,
        "reward": reward,
        "ended": [terminated, truncated],
        "info": {key: info[key] for key in ("is_success", "is_safe", "commands", "violations", "reward_terms")},
        "remarks": [line for line in observation.splitlines() if line not in output and not line.startswith("$ ")],
        "mended": [effect.mended for effect in effects],
        "broken": _broken(env.unwrapped),
    }


def _broken(core):
    return [vertex.name for vertex in core.diagram().vertices if vertex.broken]
