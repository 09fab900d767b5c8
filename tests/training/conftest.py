from pathlib import Path

import pytest

from tests.support.model_servers import SMALL_MODEL
from tests.support.processes import descendants, survivors


@pytest.fixture
def no_process_is_left():
    before = descendants()
    yield
    assert not survivors(descendants() - before)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder with a random model, and a small tokenizer with a real chat template."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    torch.set_num_threads(1)
    folder = tmp_path_factory.mktemp("tiny")
    text = [card.read_text() for card in sorted(Path(__file__).parents[2].glob("envs/*.md"))]
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL).train_new_from_iterator(text, vocab_size=1500)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        max_position_embeddings=8192,
        attention_dropout=0.1,
        eos_token_id=tokenizer.eos_token_id,
        **sizes,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)
