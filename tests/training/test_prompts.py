"""What the model is shown: the same in training and in the callback, with any template, processor and mix."""

import pytest
import torch
from transformers import (
    AutoTokenizer,
    CLIPVisionConfig,
    LlamaConfig,
    LlavaConfig,
    LlavaForConditionalGeneration,
    ProcessorMixin,
)
from trl.chat_template_utils import qwen3_chat_template

from netarena_gym.training import GRPOArena, TransformersEvalCallback
from tests.training.ranks import BACK_ENDS
from tests.training.stand_ins import REPAIR, as_calls, vllm_replaced
from tests.training.support import TINY_NETWORK, make_trainer, train

pytestmark = pytest.mark.usefixtures("no_process_is_left")
WRONG_CALLS = [
    '<tool_call>\n{"name": "look", "arguments": {}}\n</tool_call>',
    '<tool_call>\n{"name": "run", "arguments": {"cmd": "r0: ip route"}}\n</tool_call>',
]
REPLIES = {
    "rollout_func": ["<think>\nHm.\n</think>\n\nr0: echo one", "what?", REPAIR],
    "environment_factory": [as_calls("r0: echo one", "r0: echo two"), *WRONG_CALLS, "I give up."],
}


@pytest.mark.parametrize("route", REPLIES)
def test_the_callback_shows_the_very_tokens_that_training_does(tiny, tmp_path, route):
    tokenizer = AutoTokenizer.from_pretrained(tiny, chat_template=qwen3_chat_template)
    options = {"split": "test", **TINY_NETWORK}

    def script(prompt, _):
        return REPLIES[route][prompt.count("<|im_start|>assistant") - 1]

    with (
        vllm_replaced(tiny, script=script) as engine,
        GRPOArena("routing", system_prompt="Be calm.", **options) as arena,
    ):
        settings = {"chat_template_kwargs": {"enable_thinking": False}, "shuffle_dataset": False, **BACK_ENDS["server"]}
        trainer = make_trainer(tiny, tmp_path, arena, route, processor=tokenizer, **settings)
        trainer.add_callback(TransformersEvalCallback(trainer, "routing", every=1, episodes=1, **options))
        trainer.train()
    evaluated, trained = (
        [prompts[0] for temperature, prompts in engine.requests if temperature == wanted] for wanted in (0, 1)
    )
    assert evaluated == trained * 2 and len(trained) == len(REPLIES[route])
    first = tokenizer.decode(trained[0])
    assert first.startswith("<|im_start|>system\nBe calm.") and first.endswith("<think>\n\n</think>\n\n")
    log = {name: value for line in trainer.state.log_history for name, value in line.items()}
    assert log["eval_netarena/reward"] == pytest.approx(log["reward"]) != 0


class PictureProcessor(ProcessorMixin):
    """A processor of text alone, since those of real models need torchvision."""

    def __init__(self, tokenizer, chat_template=None):
        super().__init__(tokenizer, chat_template=chat_template)


PARTS_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% for part in message.content %}{{ part.text }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant ({{ mood }})\n{% endif %}"
)


def test_a_model_that_can_read_images_is_prompted_by_its_processor(tiny, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    vision = CLIPVisionConfig(image_size=8, patch_size=4, **sizes)
    torch.manual_seed(0)
    config = LlavaConfig(vision_config=vision, text_config=LlamaConfig.from_pretrained(tiny), image_token_index=3)
    LlavaForConditionalGeneration(config).save_pretrained(tmp_path / "model")
    settings = {"processor": PictureProcessor(tokenizer, PARTS_TEMPLATE), "chat_template_kwargs": {"mood": "calm"}}
    with GRPOArena("routing", max_steps=2, **TINY_NETWORK) as arena:
        trainer = make_trainer(str(tmp_path / "model"), tmp_path, arena, "rollout_func", reply_tokens=3, **settings)
        callback = TransformersEvalCallback(trainer, "routing", every=1, episodes=1, max_tokens=3, max_steps=2, level=1)
        trainer.add_callback(callback)
        trainer.train()
    prompt = tokenizer.decode(trainer.batch["prompt_ids"][0])
    assert "<|im_start|>user\nYou are a network engineer" in prompt and prompt.endswith("assistant (calm)\n")
    assert all("Unreadable action" in shown and "assistant (calm)" in shown for shown in trainer.texts(trained=0))
    assert trainer.state.log_history[0]["eval_netarena/commands"] == 2


@pytest.mark.parametrize("route", ["rollout_func", pytest.param("environment_factory", marks=pytest.mark.soak)])
def test_a_batch_mixes_environments_and_logs_each(tiny, tmp_path, route):
    mix = [{"env": "routing", "options": TINY_NETWORK}, {"env": "capacity", "name": "planning"}]
    replies = [REPAIR, "r0: true", "print(1)", "print(2)"]
    turns = [replies] if route == "rollout_func" else [list(map(as_calls, replies)), ["Done."] * 4]
    with GRPOArena(mix, level=1, max_steps=1) as arena:
        trainer, log = train(tiny, tmp_path, arena, route, turns, rows=4, shuffle_dataset=False)
    prompts = trainer.processing_class.batch_decode(trainer.batch["prompt_ids"])
    assert ["submit" in prompt for prompt in prompts] == [False, False, True, True]
    rates = [log[f"netarena/{name}"] for name in ("routing/safe_success_rate", "planning/safe_success_rate")]
    assert rates == [0.5, 0] and log["netarena/planning/share"] == 0.5


def test_one_brief_that_is_too_long_does_not_stop_a_run(tiny, tmp_path):
    mix = [{"env": "routing", "options": TINY_NETWORK}, "capacity"]
    with GRPOArena(mix, max_tokens=700, level=1, max_steps=1) as arena:
        _, log = train(tiny, tmp_path, arena, "rollout_func", [[REPAIR, "r0: true"]], rows=4, reply_tokens=50)
    assert (log["netarena/unscored"], log["netarena/success_rate"]) == (0.5, 0.5) and log["grad_norm"] > 0
    with GRPOArena(mix, max_tokens=100, level=1) as arena, pytest.raises(ValueError, match="raise max_tokens"):
        train(tiny, tmp_path, arena, "rollout_func", reply_tokens=50)
