"""SkyRL's generator, with the two things that its environments cannot do for themselves."""

import asyncio
from typing import Any

from netarena_gym.training.adapter import importing
from netarena_gym.training.dataset import NAME
from netarena_gym.training.skyrl_env import OPENED, SkyRLEnv

with importing("skyrl[fsdp]>=0.3,<0.5"):
    from skyrl.train.generators import SkyRLGymGenerator

__all__ = ["NetArenaGenerator"]

_TRIES = 3


class NetArenaGenerator(SkyRLGymGenerator):
    """A `SkyRLGymGenerator` that closes an episode however it ends, and plays it again if its emulator fails.

    It takes the same arguments, and leaves the rows of other environments alone.

    Raises:
        ValueError: a setting would lose a part of each episode or of its reward.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        if self.batched:
            raise ValueError("generator.batched=true plays only one turn of an episode: set it to false")
        if self.custom_chat_template:
            raise ValueError("with a custom generator.chat_template, SkyRL keeps only the last step's reward: unset it")

    async def agent_loop(
        self,
        prompt: Any,
        env_class: str,
        env_extras: dict[str, Any],
        max_tokens: int,
        max_input_length: int,
        **settings: Any,
    ) -> Any:
        """Play one episode. SkyRL cannot leave one out, so one that fails at every try is masked from the loss."""
        if env_class != NAME:
            return await super().agent_loop(prompt, env_class, env_extras, max_tokens, max_input_length, **settings)
        for _ in range(_TRIES):
            opened: list[SkyRLEnv] = []
            extras = {**env_extras, OPENED: opened}
            try:
                output = await super().agent_loop(prompt, NAME, extras, max_tokens, max_input_length, **settings)
            except TypeError:  # How SkyRL fails if it cannot take even the first turn.
                if opened and opened[0].prompt and not opened[0].turns:
                    self._check_length(opened[0].prompt, max_input_length)
                raise
            finally:
                for env in opened:  # SkyRL closes it only if nothing is raised.
                    await asyncio.shield(asyncio.get_running_loop().run_in_executor(self.env_executor, env.close))
            if not opened[0].get_metrics()["unscored"]:
                return output
        for trajectory in output.step_outputs if self.generator_cfg.step_wise_trajectories else [output]:
            trajectory.loss_mask = [0] * len(trajectory.loss_mask)
        return output

    def _check_length(self, prompt: Any, limit: int) -> None:
        """Raise `ValueError` if a prompt has more tokens than `limit`."""
        template = {"add_generation_prompt": True, "return_dict": False, **self.generator_cfg.chat_template_kwargs}
        if (length := len(self.tokenizer.apply_chat_template(prompt, **template))) > limit:
            raise ValueError(f"a brief of {length} tokens does not fit in {limit}: raise generator.max_input_length")
