"""The verl agent loop, configured by the example. Only the inference server is replaced, and no weights are trained."""

import asyncio
import itertools
import subprocess
import sys
from types import SimpleNamespace

import aiohttp
import pytest
import ray
import transfer_queue
from omegaconf import OmegaConf
from verl import DataProto
from verl.experimental.agent_loop import AgentLoopWorker
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.trainer.ppo.v1 import AgentLoopManagerTQ, PPOTrainerSync
from verl.utils.config import validate_config
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.llm_server import LLMServerClient
from verl.workers.rollout.router import get_router_handle

from netarena_gym.training.dataset import write_dataset
from tests.integrations.scripted import ENVS, OPTIONS, SYSTEM, kill_an_emulator, mixed
from tests.integrations.tokens import check_tokens, save_tokenizer
from tests.integrations.verl_server import ScriptedServer
from tests.support.model_servers import error
from tests.support.served import CHECKOUT


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("verl")


@pytest.fixture(scope="module")
def tokenizer(folder):
    return save_tokenizer(folder / "model")


@pytest.fixture(autouse=True)
def model(model, tokenizer):
    model.episodes, model.tokenizer = mixed(3, "train"), tokenizer
    return model


@pytest.fixture(scope="module")
def example(folder, tokenizer):
    """The example's configuration, as verl's own command prints it, for a small run."""
    small = {
        "actor_rollout_ref.model.path": folder / "model",
        "actor_rollout_ref.rollout.n": 2,
        "actor_rollout_ref.rollout.calculate_log_probs": True,
        "actor_rollout_ref.rollout.agent.num_workers": 1,
        "data.shuffle": False,
        "data.dataloader_num_workers": 0,
        "data.val_max_samples": 3,
        "transfer_queue.enable": True,
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
    }
    command = [sys.executable, CHECKOUT / "training/verl_grpo.py", *(f"{key}={value}" for key, value in small.items())]
    printed = subprocess.check_output([*command, "--cfg", "job"], cwd=folder, text=True)
    return OmegaConf.create(printed)


def test_the_example_passes_verls_own_checks(example):
    validate_config(example, use_reference_policy=need_reference_policy(example), use_critic=need_critic(example))


class TestTheTrainer:
    """verl's default trainer, as far as the batch that it would learn from: its workers are Ray's actors."""

    @pytest.fixture(scope="class")
    @classmethod
    def trainer(cls, example, endpoint):
        config = OmegaConf.merge(example, {"data": {"train_batch_size": 1}})
        ray.init(num_cpus=8, include_dashboard=False, runtime_env={"env_vars": {"PYTHONPATH": str(CHECKOUT)}})
        transfer_queue.init(config.transfer_queue)
        server = ray.remote(ScriptedServer).remote(endpoint[0])
        client = LLMServerClient(config, get_router_handle(servers={"scripted": server}))
        trainer = PPOTrainerSync(config=config)
        trainer._init_tokenizer()
        trainer._init_dataloader()
        trainer.global_steps, trainer.train_dataloader_it = 1, None
        trainer.reward_loop_manager = SimpleNamespace(reward_loop_worker_handles=[])  # None may be asked for a score.
        trainer.agent_loop_manager = AgentLoopManagerTQ.create(config, client, None, [])
        yield trainer
        transfer_queue.close()
        ray.shutdown()

    def next_group(self, trainer):
        trainer.prepare_step()
        batch, _ = trainer.replay_buffer.sample(global_steps=1, partition_id="train", batch_size=1)
        fields = ["prompts", "responses", "response_mask", "rollout_log_probs", "rm_scores", "extra_info"]
        data = transfer_queue.kv_batch_get(keys=batch.keys, partition_id="train", select_fields=fields)
        transfer_queue.kv_clear(keys=batch.keys, partition_id="train")
        return [{name: data[name][row] for name in fields} | tag for row, tag in enumerate(batch.tags)]

    def check(self, model, row):
        episode = model.episodes[row["extra_info"]["index"]]
        columns = ("prompts", "responses", "response_mask", "rollout_log_probs")
        check_tokens(model, episode, *(row[name].tolist() for name in columns))
        assert row["rm_scores"].sum().item() == episode.reward()
        assert row["max_global_steps"] >= row["min_global_steps"] + len(episode.actions) - 1

    def test_groups_have_the_plain_rewards_and_masks_and_lack_an_episode_whose_emulator_failed(self, trainer, model):
        groups = [self.next_group(trainer), self.next_group(trainer)]
        model.on_turn[1] = kill_an_emulator()
        groups.append(self.next_group(trainer))
        assert [[row["extra_info"]["index"] for row in group] for group in groups] == [[0, 0], [1, 1], [2]]
        for row in itertools.chain(*groups):
            self.check(model, row)

    def test_validation_reports_the_metrics_of_each_environment(self, trainer, model):
        model.episodes = mixed(3, "test")
        logged = trainer._validate()
        incident = {key.split("/")[2]: value for key, value in logged.items() if "/incident/" in key}
        assert incident.pop("reward") == model.episodes[1].reward()
        assert incident == model.episodes[1].metrics()
        assert logged["val-aux/routing/safe_success_rate/mean@1"] == 0.5
        assert "val-aux/routing/diagnosis/mean@1" not in logged


def generate(example, model, env="routing", tasks=1, loop=None, settings=None, **dataset):
    """Return a coroutine that plays a dataset in this process, with the worker of verl's earlier trainer."""
    config = OmegaConf.merge(example, OmegaConf.from_dotlist(settings or []))
    rollout = config.actor_rollout_ref.rollout
    (entry,) = OmegaConf.load(rollout.agent.agent_loop_config_path)
    OmegaConf.save([OmegaConf.merge(entry, loop or {})], "loop.yaml")
    rollout.agent.agent_loop_config_path = "loop.yaml"
    rows = RLHFDataset(write_dataset("rows.jsonl", env, tasks, **OPTIONS, **dataset), model.tokenizer, config.data)
    batch = DataProto.from_single_dict(collate_fn([rows[row] for row in range(tasks)]))
    return AgentLoopWorker(config, ScriptedServer(model.url)).generate_sequences(batch)


def check_row(model, output, row=0, turns=None, system=None):
    data, episode = output.batch[row], model.episodes[row]
    shown = data["attention_mask"].bool()
    prompt, response = shown[: len(data["prompts"])], shown[len(data["prompts"]) :]
    columns = [data[name][response].tolist() for name in ("responses", "response_mask", "rollout_log_probs")]
    check_tokens(model, episode, data["prompts"][prompt].tolist(), *columns, system, turns)
    metrics = {key: output.non_tensor_batch[key][row] for key in output.meta_info["reward_extra_keys"]}
    assert data["rm_scores"].sum().item() == episode.reward(turns)
    assert {name: value for name, value in metrics.items() if value is not None} == episode.metrics(turns)


def test_a_mixed_batch_with_a_system_prompt(example, model):
    output = asyncio.run(generate(example, model, ENVS, 3, system_prompt=SYSTEM))
    for row in range(3):
        check_row(model, output, row, system=SYSTEM)


@pytest.mark.parametrize("limit", ["data.max_response_length", "actor_rollout_ref.rollout.max_model_len"])
def test_a_length_limit_ends_the_episode_with_the_score_that_it_has(example, model, limit):
    asyncio.run(generate(example, model))
    first, *_, third = [len(request["token_ids"]) for request in model.requests[:4]]
    length = third + 199 - (first if limit.startswith("data") else 0)  # A fourth reply lacks one token of room.
    played = generate(example, model, loop={"max_reply_tokens": 200}, settings=[f"{limit}={length}"])
    check_row(model, asyncio.run(played), turns=3)


@pytest.mark.parametrize(
    "limits",
    [
        {"loop": {"max_reply_tokens": 8}},
        {"loop": {"max_reply_tokens": None}, "settings": ["data.max_response_length=8"]},
    ],
    ids=["reply", "response"],
)
def test_a_reply_that_is_cut_short_is_not_run(example, model, limits):
    model.episodes = [SimpleNamespace(brief=model.episodes[0].brief, actions=["r0: true and more"] * 20)]
    output = asyncio.run(generate(example, model, **limits))
    assert {request["sampling_params"]["max_tokens"] for request in model.requests} == {8}
    assert output.non_tensor_batch["format"][0] < 0  # `r0: true` would have been readable.


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"settings": ["data.max_prompt_length=100"]}, r"a brief of \d+ tokens does not fit in 100: raise data.max_p"),
        ({"settings": ["actor_rollout_ref.rollout.max_model_len=1100"]}, "do not fit in 1100: raise"),
        ({"loop": {"max_reply_tokens": 10**6}}, "max_reply_tokens must be from 1 to"),
    ],
    ids=["prompt", "context", "reply"],
)
def test_limits_that_nothing_fits_are_refused(example, model, limits, cause):
    with pytest.raises(Exception, match=cause):  # Hydra wraps a constructor's error in its own.
        asyncio.run(generate(example, model, **limits))


def test_the_models_error_is_raised(example, model):
    model.on_turn[1] = lambda: error(403, "no entry")
    with pytest.raises(aiohttp.ClientResponseError, match="403"):
        asyncio.run(generate(example, model))


def test_cancelling_ends_the_emulator(example, model, cancel_at_turn):
    assert cancel_at_turn(generate(example, model), turn=1).cancelled()


def test_on_a_server(example, model, server):
    check_row(model, asyncio.run(generate(example, model, server=server)))
