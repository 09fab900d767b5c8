"""Exported files in TRL's real trainers: which tokens are trained on."""

import itertools
import math

import pytest
from datasets import load_dataset
from transformers import AutoTokenizer
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer
from trl.chat_template_utils import qwen2_5_chat_template

from netarena_gym.evaluation import export, read_episodes
from tests.support.demonstrations import Vandal
from tests.support.soak import soak

ONE_STEP = {
    "use_cpu": True,
    "bf16": False,
    "report_to": "none",
    "save_strategy": "no",
    "disable_tqdm": True,
    "activation_checkpointing": False,
    "max_steps": 1,
    "per_device_train_batch_size": 1,
    "max_length": None,
}


def prepared(tiny, tools, runs, folder, **settings):
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    if tools:
        tokenizer.chat_template = qwen2_5_chat_template
    result = export(runs, folder / "data.jsonl", tool_calls=tools, metadata=True, tokenizer=tokenizer, **settings)
    dataset = load_dataset("json", data_files=str(folder / "data.jsonl"), split="train", cache_dir=str(folder))
    return result, {"train_dataset": dataset, "processing_class": tokenizer}


def stretches(tokenizer, ids, mask):
    """The text of each run of tokens that has a loss."""
    groups = itertools.groupby(zip(ids.tolist(), mask.tolist(), strict=True), key=lambda pair: bool(pair[1]))
    return [tokenizer.decode([token for token, _ in group]) for has_loss, group in groups if has_loss]


def is_reply(text, reason, commands):
    """Whether a text is one reply with this reason and this last command, and has nothing of an observation."""
    return text.startswith(reason or "") and commands.split("\n")[-1] in text and "<|im_start|>" not in text


@pytest.mark.parametrize("tools", [False, True], ids=["plain", "tool calls"])
def test_sft_has_a_loss_on_every_reply_but_the_mistakes(tiny, data_runs, tmp_path, tools):
    result, data = prepared(tiny, tools, data_runs / "stumbling", tmp_path, max_length=1)
    trainer = SFTTrainer(tiny, args=SFTConfig(str(tmp_path), assistant_only_loss=True, **ONE_STEP), **data)
    batch, tokenizer = trainer.data_collator(list(trainer.train_dataset)), data["processing_class"]
    rows = zip(batch["input_ids"], batch["labels"] != -100, strict=True)
    trained = [text.strip() for ids, mask in rows for text in stretches(tokenizer, ids, mask)]
    [episode] = read_episodes(data_runs / "stumbling")
    good = [turn for turn in episode.turns if not turn.correction]
    for text, turn in zip(trained, good, strict=True):
        assert is_reply(text, turn.reason, turn.effects[-1].command), text
    mistakes = [turn.effects[0].command for turn in episode.turns if turn.correction]
    assert mistakes and sum(text.startswith("That failed with") for text in trained) == len(mistakes)
    for mistake in mistakes:
        assert mistake in tokenizer.decode(batch["input_ids"][-1]) and mistake not in "".join(trained)
    assert result.longest == batch["input_ids"].shape[1]
    assert sum(each.replies_cut for each in result.overlong) == len(good)
    assert math.isfinite(trainer.train().training_loss)


@pytest.mark.parametrize("tools", [False, soak(True)], ids=["plain", "tool calls"])
def test_dpo_compares_two_replies_and_no_observation(tiny, data_runs, tmp_path, tools):
    runs = [data_runs / name for name in ("stumbling", "oracle", "vandal")]
    result, data = prepared(tiny, tools, runs, tmp_path, format="preferences")
    trainer = DPOTrainer(tiny, args=DPOConfig(str(tmp_path), **ONE_STEP), **data)
    batch = trainer.data_collator(list(trainer.train_dataset))
    rows = zip(batch["input_ids"], batch["completion_mask"], strict=True)
    trained = [text for ids, mask in rows for text in stretches(data["processing_class"], ids, mask)]
    [episode], best = read_episodes(runs[0]), next(read_episodes(runs[1]))
    pairs = [(turn.reason, turn.correction, turn.effects[0].command) for turn in episode.turns if turn.correction]
    pairs.append((None, best.turns[-1].action, Vandal.HARM))
    chosen, rejected = trained[: len(pairs)], trained[len(pairs) :]
    for (reason, right, wrong), better, worse in zip(pairs, chosen, rejected, strict=True):
        assert is_reply(better, reason, right) and is_reply(worse, reason, wrong) and wrong not in better
    assert result.longest == batch["input_ids"].shape[1]
    before = [weights.clone() for weights in trainer.model.parameters()]
    assert math.isfinite(trainer.train().training_loss)
    assert any((old != new).any() for old, new in zip(before, trainer.model.parameters(), strict=True))
