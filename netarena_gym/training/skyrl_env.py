"""The environments as SkyRL-Gym's environment `netarena`, which importing this module registers."""

from collections.abc import Mapping
from typing import Any

from netarena_gym.core.messages import Reply
from netarena_gym.training.adapter import episode_metrics, importing
from netarena_gym.training.dataset import NAME, read_row
from netarena_gym.training.runner import EnvPool, EpisodeRunner

with importing("skyrl-gym>=0.4,<0.5"):
    import skyrl_gym
    from skyrl_gym.envs.base_text_env import BaseTextEnv, BaseTextEnvStepOutput, ConversationType

OPENED = "netarena_opened"
"""The key of `extras` under which a caller may pass a list. The environment adds itself, so that it can be closed."""


class SkyRLEnv(BaseTextEnv):
    """One episode in plain turns. If the emulator fails, it ends, and its only metric is `unscored`.

    Args:
        env_config: unused.
        extras: a row of a dataset from `write_dataset()`, and SkyRL's `max_turns`.

    Attributes:
        prompt: the chat that `init()` has returned.
    """

    def __init__(self, env_config: Any, extras: Mapping[str, Any]) -> None:
        super().__init__()
        # SkyRL calls this on its event loop, and the other methods in threads, so nothing starts here.
        job, server = read_row(extras)
        self._pool = EnvPool(server)
        self._runner = EpisodeRunner(self._pool, job)
        self.max_turns = extras.get("max_turns")
        self.prompt: ConversationType = []
        extras.get(OPENED, []).append(self)

    def init(self, prompt: ConversationType) -> tuple[ConversationType, dict[str, Any]]:
        """Start the episode, and return `prompt` with the brief appended to its last user message, or as a new one."""
        ends_with_user = bool(prompt) and prompt[-1]["role"] == "user"
        *earlier, last = prompt if ends_with_user else [*prompt, {"role": "user", "content": ""}]
        self.prompt = [*earlier, {**last, "content": last["content"] + self._runner.start()}]
        return list(self.prompt), {}

    def step(self, action: str) -> BaseTextEnvStepOutput:
        """Run a reply, and return the observation and the step's reward."""
        before = self._runner.result
        observation = self._runner.answer(Reply(action))
        after = self._runner.result
        self.turns += 1
        done = self._runner.over or self.turns == self.max_turns
        return BaseTextEnvStepOutput(
            observations=[] if done else [{"role": "user", "content": observation}],
            reward=after["reward"] - before["reward"] if before and after else 0.0,
            done=done,
            metadata={},
        )

    def get_metrics(self) -> dict[str, float]:
        """Return the episode's metrics, which SkyRL averages."""
        result = self._runner.result
        return {"unscored": 1.0} if result is None else {"unscored": 0.0, **episode_metrics(result)}

    def close(self) -> None:
        """Wait for a step in progress, and close the environment."""
        self._runner.close()
        self._pool.close()


skyrl_gym.register(NAME, entry_point=f"{__name__}:{SkyRLEnv.__name__}")
