"""What stands in for verl's vLLM server. Ray's workers import it."""

import itertools

import aiohttp
from verl.workers.rollout.replica import TokenOutput


class ScriptedServer:
    """It asks the scripted model. Its weights' version goes up with each reply, as in asynchronous training."""

    def __init__(self, url):
        self._url, self._versions = url, itertools.count()

    async def generate(self, request_id, prompt_ids, sampling_params, **_):
        request = {"token_ids": prompt_ids, "sampling_params": sampling_params}
        async with aiohttp.request("POST", self._url, json=request, raise_for_status=True) as response:
            (choice,) = (await response.json())["choices"]
        return TokenOutput(
            token_ids=choice["token_ids"],
            log_probs=[each["logprob"] for each in choice["logprobs"]["content"]],
            stop_reason="completed",
            extra_fields={"global_steps": next(self._versions)},
        )
