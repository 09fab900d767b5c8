"""TRL's real GRPO trainer with a tiny model. To give episodes content, a test may dictate what the model samples."""

import os

from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template

os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
TINY_NETWORK = {"level": 1, "routers": 1, "subnets": 2, "hosts_per_subnet": 1, "kinds": ["forwarding_sysctl"]}
ON_CPU = {
    "use_cpu": True,
    "bf16": False,
    "report_to": "none",
    "save_strategy": "no",
    "logging_steps": 1,
    "activation_checkpointing": False,
    "disable_tqdm": True,
}


def tokenizer_of(tiny, tools=False):
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    tokenizer.chat_template = qwen2_5_chat_template if tools else tokenizer.chat_template
    return tokenizer


class Watched(GRPOTrainer):
    """Keeps each batch as the loss gets it. `dictated` lists, turn by turn, the replies of the rows still playing."""

    dictated = None

    def _generate_single_turn(self, prompt_ids, *arguments, **settings):
        if self.dictated is None:
            return super()._generate_single_turn(prompt_ids, *arguments, **settings)
        replies = self.dictated.pop(0)
        replies = replies() if callable(replies) else replies
        assert len(replies) == len(prompt_ids)
        return [self._tokenizer(reply + "<|im_end|>")["input_ids"] for reply in replies], None, None

    def _generate_and_score_completions(self, inputs):
        self.batch = super()._generate_and_score_completions(inputs)
        return self.batch

    def texts(self, trained):
        rows = zip(self.batch["completion_ids"], self.batch["completion_mask"], self.batch["tool_mask"], strict=True)
        return [self._tokenizer.decode(ids[(real == 1) & (own == trained)]) for ids, real, own in rows]


def make_trainer(model, out, arena, route, *, rows=2, reply_tokens=2000, processor=None, **settings):
    sizes = {"num_generations": 2, "per_device_train_batch_size": rows, "max_completion_length": reply_tokens}
    return Watched(
        model,
        args=GRPOConfig(str(out), **{"max_steps": 1, **sizes, **ON_CPU, **settings}),
        processing_class=processor or tokenizer_of(model, tools=route == "environment_factory"),
        train_dataset=arena.dataset(4),
        reward_funcs=arena.reward_funcs,
        **{route: getattr(arena, route)},
    )


def train(model, out, arena, route, dictated=None, **settings):
    trainer = make_trainer(model, out, arena, route, **settings)
    trainer.dictated = dictated
    trainer.train()
    return trainer, trainer.state.log_history[0]


def an_env_of(arena):
    """One of the environments on which the current batch is played."""
    return next(env for env in arena._pool._keys if env not in arena._pool._idle).unwrapped
