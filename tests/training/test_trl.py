"""TRL's real trainers, with a tiny model. To give episodes content, some tests dictate what the model samples."""

import json
import os
import signal
import threading

import pytest
import torch
from datasets import load_dataset
from transformers import AutoModelForCausalLM
from transformers.utils import get_json_schema
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from netarena_gym.core.messages import TOOL
from netarena_gym.evaluation import evaluate, export, read_episodes
from netarena_gym.training import GRPOArena, TransformersEvalCallback
from netarena_gym.training.runner import EpisodeRunner
from tests.support.processes import descendants, survivors
from tests.training.stand_ins import REPAIR, as_calls
from tests.training.support import ON_CPU, TINY_NETWORK, an_env_of, tokenizer_of, train

pytestmark = pytest.mark.usefixtures("no_process_is_left")


def test_plain_turns_train_on_the_models_own_tokens(tiny, tmp_path):
    turns = [["r0: echo '<|im_''end|>' one", REPAIR], ["h1: ip link set h1-eth0 down"]]
    with GRPOArena("routing", max_steps=2, **TINY_NETWORK) as arena:
        trainer, log = train(tiny, tmp_path, arena, "rollout_func", list(turns))
    assert trainer.texts(trained=1) == [f"{turns[0][0]}<|im_end|>{turns[1][0]}<|im_end|>", f"{REPAIR}<|im_end|>"]
    assert trainer.texts(trained=0) == ["\n<|im_start|>user\n<|im_end|> one<|im_end|>\n<|im_start|>assistant\n", ""]
    assert trainer.batch["completion_ids"][0].tolist().count(trainer.processing_class.eos_token_id) == 3
    assert (log["rewards/correctness/mean"], log["rewards/safety/mean"], log["netarena/safe_success_rate"]) == (
        0.5,
        -0.5,
        0.5,
    )
    assert log["rewards/latency/mean"] < 0 < log["grad_norm"]
    assert trainer.batch["advantages"][0] < 0 < trainer.batch["advantages"][1]


def test_the_sparse_reward_pays_a_safe_success_alone(tiny, tmp_path):
    unsafe = f"h1: iptables -I INPUT -j DROP\nh1: iptables -D INPUT -j DROP\n{REPAIR}"
    with GRPOArena("routing", max_steps=1, sparse_reward=True, **TINY_NETWORK) as arena:
        trainer, log = train(tiny, tmp_path, arena, "rollout_func", [[unsafe, REPAIR]])
    assert (log["netarena/success_rate"], log["rewards/safe_success/mean"], log["reward"]) == (1, 0.5, 0.5)
    assert trainer.batch["advantages"][0] < 0 < trainer.batch["advantages"][1]


def test_a_group_shares_its_task_and_really_samples(tiny, tmp_path):
    with GRPOArena("capacity", level=1, max_steps=2) as arena:
        trainer, log = train(tiny, tmp_path, arena, "rollout_func", rows=4, reply_tokens=5)
    prompts = trainer.processing_class.batch_decode(trainer.batch["prompt_ids"], skip_special_tokens=True)
    assert prompts[0] == prompts[1] != prompts[2] == prompts[3] and "submit" in prompts[0]
    own = (trainer.batch["tool_mask"] * trainer.batch["completion_mask"]).sum(dim=1)
    assert all(own >= 2) and all(own <= 10) and len(set(trainer.texts(trained=1))) == 4
    assert log["netarena/commands"] == 2


def test_tool_calls_keep_their_order_and_do_no_harm_after_the_end(tiny, tmp_path):
    first = [as_calls("sleep 0.2; echo one > note", "cat note"), as_calls("kubectl get netpol -o name | head -1")]
    turns = [first, [as_calls("kubectl delete netpol --all"), "I give up."], ["Done."]]
    with GRPOArena("k8s", level=1, services=5, max_steps=2) as arena:
        trainer, log = train(tiny, tmp_path, arena, "environment_factory", list(turns))
        assert get_json_schema(arena.environment_factory().run) == TOOL
    assert trainer.batch["prompt_ids"][0].tolist() == trainer.batch["prompt_ids"][1].tolist()
    own, shown = trainer.texts(trained=1), trainer.texts(trained=0)
    assert own[1] == f"{first[1]}<|im_end|>I give up.<|im_end|>" and "networkpolicy.networking" in shown[1]
    assert "<tool_response>\none" in shown[0] and "The episode is over." in shown[0]
    assert (log["rewards/safety/mean"], log["netarena/commands"]) == (0, 2) and log["grad_norm"] > 0


@pytest.mark.parametrize("route", ["rollout_func", "environment_factory"])
def test_a_group_steps_at_once_and_a_dead_emulator_is_unscored(tiny, tmp_path, route, monkeypatch):
    together, step = threading.Barrier(2, timeout=60), EpisodeRunner.step
    monkeypatch.setattr(EpisodeRunner, "step", lambda runner, action: (together.wait(), step(runner, action))[1])
    reply = as_calls(REPAIR) if route == "environment_factory" else REPAIR
    with GRPOArena("routing", **TINY_NETWORK) as arena:

        def kill_one_and_reply():
            worker = an_env_of(arena)._world.lab._worker.pid
            started = descendants(worker)
            os.kill(worker, signal.SIGKILL)
            assert not survivors(started)
            return [reply, reply]

        trainer, log = train(tiny, tmp_path, arena, route, [kill_one_and_reply, ["Done.", "Done."]])
    assert (log["netarena/unscored"], log["netarena/success_rate"], log["rewards/correctness/mean"]) == (0.5, 1, 1)
    assert trainer.batch["advantages"].tolist() == [0, 0]


@pytest.fixture(scope="module")
def demonstrations(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    evaluate("routing", "oracle", out=folder, episodes=3, options={**TINY_NETWORK, "split": "train"})
    return folder


def fine_tune(tiny, data, out, tools=False, **callback):
    dataset = load_dataset("json", data_files=str(data), split="train", cache_dir=str(out / "cache"))
    config = SFTConfig(
        str(out), max_steps=3, per_device_train_batch_size=1, assistant_only_loss=True, max_length=None, **ON_CPU
    )
    trainer = SFTTrainer(tiny, args=config, train_dataset=dataset, processing_class=tokenizer_of(tiny, tools))
    if callback:
        trainer.add_callback(
            TransformersEvalCallback(
                trainer, "routing", max_tokens=3, tool_calls=tools, max_steps=2, **TINY_NETWORK, **callback
            )
        )
    trainer.train()
    return trainer


@pytest.mark.parametrize("tools", [False, True], ids=["plain", "tool calls"])
def test_exported_data_trains_unchanged_and_the_callback_disturbs_nothing(tiny, demonstrations, tmp_path, tools):
    export(demonstrations, tmp_path / "data.jsonl", tool_calls=tools)
    alone = fine_tune(tiny, tmp_path / "data.jsonl", tmp_path / "alone", tools)
    batch = alone.data_collator([alone.train_dataset[0]])
    learnt = alone.processing_class.decode(batch["labels"][batch["labels"] != -100])
    assert REPAIR in learnt and "Symptoms" not in learnt and "qdisc noqueue" not in learnt

    watched = fine_tune(tiny, tmp_path / "data.jsonl", tmp_path / "watched", tools, every=2, episodes=2)
    first, second = ([line for line in each.state.log_history if "loss" in line] for each in (alone, watched))
    assert len(first) == 3 and first == second
    evaluations = [line for line in watched.state.log_history if "eval_netarena/episodes" in line]
    assert [line["step"] for line in evaluations] == [0, 2, 3]
    figures = {name.removeprefix("eval_netarena/"): value for name, value in evaluations[-1].items()}
    assert (figures["episodes"], figures["success_rate"], figures["safe_rate"]) == (2, 0, 1)
    assert figures["commands"] == (0 if tools else 2)  # As in training, a reply that calls no tool ends the episode.
    assert figures["success_rate_high"] == pytest.approx(0.658, abs=0.001) == 1 - figures["safe_rate_low"]
    assert json.loads((tmp_path / "watched/best/netarena.json").read_text())["step"] == 0
    assert (tmp_path / "watched/best/model.safetensors").exists()


def test_export_reports_what_a_length_would_cut(tiny, demonstrations, tmp_path):
    longest = export(demonstrations, tmp_path / "whole.jsonl", tokenizer=tiny).longest
    assert not export(demonstrations, tmp_path / "data.jsonl", tokenizer=tiny, max_length=longest).overlong
    tight = export(demonstrations, tmp_path / "data.jsonl", tokenizer=tiny, max_length=longest - 1).overlong
    assert tight and all((each.tokens, each.replies_cut) == (longest, 1) for each in tight)
    hopeless = export(demonstrations, tmp_path / "data.jsonl", tokenizer=tiny, max_length=10).overlong
    assert [each.replies_cut for each in hopeless] == [len(episode.turns) for episode in read_episodes(demonstrations)]
    assert (tmp_path / "data.jsonl").read_bytes() == (tmp_path / "whole.jsonl").read_bytes()
    with pytest.raises(ValueError, match="drops tool calls"):
        export(demonstrations, tmp_path / "data.jsonl", tokenizer=tiny, tool_calls=True)


def test_remembering_earlier_turns_changes_no_sample(tiny, tmp_path, monkeypatch):
    def rollouts():
        read = []
        model = AutoModelForCausalLM.from_pretrained(tiny, attention_dropout=0.0)
        model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
        with GRPOArena("routing", max_steps=3, **TINY_NETWORK) as arena:
            config = GRPOConfig(str(tmp_path), num_generations=2, max_completion_length=4, **ON_CPU)
            config.generation_kwargs = {"do_sample": False}  # A random model's samples would hide a wrong cache.
            hooks = {"reward_funcs": arena.reward_funcs, "rollout_func": arena.rollout_func}
            trainer = GRPOTrainer(model, args=config, train_dataset=arena.dataset(4), **hooks)
            scores = []
            model.lm_head.register_forward_hook(lambda *call: scores.extend(call[2][1:, -1]))  # Not one read ahead.
            played = arena.rollout_func([row["prompt"] for row in arena.dataset(2) for _ in range(2)], trainer)
        assert "generate" not in vars(model)
        return played["completion_ids"], torch.stack(scores), sum(read)

    ids, scores, read = rollouts()
    monkeypatch.setattr("netarena_gym.training.samplers.supports_prefix_caching", lambda model: False)
    plain_ids, plain_scores, plain_read = rollouts()
    assert ids == plain_ids and torch.allclose(scores, plain_scores, atol=1e-6) and read < plain_read / 4
