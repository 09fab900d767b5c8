"""Episodes of the plain environments, and a model on loopback that repeats their actions."""

import functools
import os
import signal
from dataclasses import dataclass

import pytest

from netarena_gym.remote.env import make
from tests.support.model_servers import completion
from tests.support.processes import command_line, descendants, living

ENVS = ["routing", "incident"]
OPTIONS = {"level": 1, "strict": True}
# Anything that filled in a template would change these, or fail on them.
BRACES = "{brief} {{0}} ${oc.env:HOME} {% raw %} {"
SYSTEM = f"Be careful. {BRACES}"
ECHO_TURN = 1


@dataclass
class PlainEpisode:
    brief: str
    task_id: str
    actions: list
    steps: list

    def reward(self, turns=None):
        return pytest.approx(sum(step[1] for step in self.steps[:turns]), abs=1e-6)

    def metrics(self, turns=None):
        infos = [step[4] for step in self.steps[:turns]]
        last = infos[-1]
        expected = {
            "safe_success_rate": last["is_success"] and last["is_safe"],
            "success_rate": last["is_success"],
            "safe_rate": last["is_safe"],
            "cause_fixed_rate": last["is_cause_fixed"],
            **{name: last[name] for name in ("changes", "commands", "diagnosis") if name in last},
            **{term: sum(info["reward_terms"][term] for info in infos) for term in last["reward_terms"]},
        }
        return pytest.approx({name: float(value) for name, value in expected.items()}, abs=1e-6)


@functools.cache
def plain(env, seed, split):
    """The oracle's solution, after an unreadable reply and an echo. For the seed 2 it is unsafe too."""
    with make(env, None, split=split, **OPTIONS) as made:
        brief, info = made.reset(seed=seed)
        solution = made.unwrapped.solution()
        node = solution[-1].partition(":")[0] if env == "routing" else made.unwrapped.idle_action.partition(":")[0]
        harm = [f"{node}: iptables -I INPUT -j DROP\n{node}: iptables -D INPUT -j DROP"] if seed == 2 else []
        actions = ["Let me think.", f"{node}: echo '{BRACES}'", *harm, *solution]
        steps = [made.step(action) for action in actions]
    assert BRACES in steps[ECHO_TURN][0] and [step[2] for step in steps].index(True) == len(steps) - 1
    assert steps[-1][4]["is_success"] and steps[-1][4]["is_safe"] == (seed != 2)
    return PlainEpisode(brief, info["task_id"], actions, steps)


def mixed(count, split):
    """The first episodes of a mix of `ENVS`."""
    return [plain(ENVS[seed % 2], seed, split) for seed in range(count)]


class ScriptedModel:
    """It answers chats, and tokens as vLLM does, with the next action of the episode whose brief it is shown.

    `on_turn` maps a turn, from 0, to a function that is called then. If that returns a response, it is sent instead.
    """

    def __init__(self):
        self.episodes, self.on_turn, self.tokenizer = [], {}, None

    def __call__(self, request, _):
        if "messages" in request:
            text = "".join(message["content"] for message in request["messages"] if message["role"] == "user")
            turn = sum(message["role"] == "assistant" for message in request["messages"])
        elif "token_ids" in request:
            text = self.tokenizer.decode(request["token_ids"])
            turn = text.count("<|im_start|>assistant") - 1
        else:
            return 200, {"data": []}
        if response := self.on_turn.get(turn, lambda: None)():
            return response
        (episode,) = [each for each in self.episodes if each.brief in text]
        if "messages" in request:
            status, body = completion(episode.actions[turn], usage=USAGE)
            return status, {**CHAT_FIELDS, **body}
        whole = self.ids(episode.actions[turn])
        ids = whole[: request["sampling_params"].get("max_tokens")]
        logprobs = {"content": [{"token": f"token_id:{token}", "logprob": logprob(token)} for token in ids]}
        reason = "stop" if ids == whole else "length"
        return 200, {"request_id": "1", "choices": [{"token_ids": ids, "logprobs": logprobs, "finish_reason": reason}]}

    def ids(self, action):
        """One token for each character, which encoding the text again would not give, and then the stop token."""
        letters = [token for letter in action for token in self.tokenizer.encode(letter, add_special_tokens=False)]
        return [*letters, self.tokenizer.eos_token_id]


USAGE = {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}
CHAT_FIELDS = {"id": "1", "object": "chat.completion", "created": 0, "model": "m"}


def cut_short(text):
    status, body = completion(text, "length", usage=USAGE)
    return status, {**CHAT_FIELDS, **body}


def logprob(token):
    return -(token + 1) / 4096


def emulators():
    """The supervisors of the sandboxes that this process has started, at any remove."""
    booted = {pid for pid in descendants() if "sandbox/boot.py" in command_line(pid)}
    return sorted(pid for pid, parent in living().items() if pid in booted and parent not in booted)


def kill_an_emulator(times=1):
    """A function for `on_turn`, which ends one emulator at each of its first calls."""
    left = [None] * times

    def kill():
        try:
            left.pop()
        except IndexError:
            return
        os.kill(emulators()[0], signal.SIGTERM)

    return kill
