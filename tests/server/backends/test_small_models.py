import json
import random
import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from maskworld.errors import InvalidRequestError
from maskworld_envs import Name
from maskworld_envs.household import Household
from maskworld_server.backends.loading import SHIPPED
from maskworld_server.backends.small import DECODING
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.backends.vocabulary import END, Codebook, Vocabulary
from maskworld_server.engine import reference
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.folding import FoldedTransformer
from maskworld_server.engine.requests import Gap, Request
from maskworld_server.engine.transformer import masked_attention
from maskworld_server.learning.small.objective import EncodedTurn, noised_row, token_losses
from maskworld_server.learning.small.trainer import TrainConfig, train

TINY = TrainConfig(
    steps=12, batch_size=8, width=32, layers=2, round_steps=4, vocabulary_examples=300
)
MODEL = SmallModel.load(SHIPPED / "household-small")
EXAMPLES = [EncodedTurn.of(t, MODEL.vocabulary) for t in Household().practice(0) if t.context]


@given(st.lists(st.text() | st.text().map(Name), max_size=120), st.booleans())
def test_any_text_encodes_and_decodes(parts, new_slots):
    codebook = Codebook(Vocabulary(["a", "You see "]))
    assert codebook.decode(codebook.encode(parts, new_slots=new_slots)) == "".join(parts)


@pytest.mark.parametrize("name", ["household-small", "tools-small"])
def test_constant_folding_changes_no_logit(name):
    network = SmallModel.load(SHIPPED / name).network
    tokens = torch.randint(500, (40,), generator=torch.Generator().manual_seed(0))
    causal = torch.ones(1, 40, 40).tril().bool()

    def attend(_, *tensors):
        return masked_attention(causal, *(tensor[None] for tensor in tensors))[0]

    inputs = (tokens, torch.arange(40), attend, torch.arange(5, 40))
    torch.testing.assert_close(
        FoldedTransformer(network)(*inputs), network(*inputs), atol=2e-3, rtol=1e-3
    )


def test_the_engine_agrees_with_the_reference_on_the_shipped_model():
    gap = Gap(160, frozenset({END}))
    requests = [Request(e.prompt, [gap], e.positions, temperature=1) for e in EXAMPLES]
    fast = Engine(MODEL.network, DECODING).complete(requests)
    slow = [reference.decode(MODEL.network, DECODING, request) for request in requests]
    assert [c.fillings for c in fast] == [c.fillings for c in slow]


def test_padding_does_not_change_the_loss():
    rows = [noised_row(example, random.Random(0)) for example in EXAMPLES[:8]]
    with torch.no_grad():
        apart = sum(token_losses(MODEL.network, [row]).sum() for row in rows)
        assert token_losses(MODEL.network, rows).sum().item() == pytest.approx(
            apart.item(), rel=1e-3
        )


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    train(Household(), tmp_path / "whole", TINY, lambda *_: None)

    def interrupt(step, *_):
        if step == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(Household(), tmp_path / "broken", TINY, interrupt)
    with pytest.raises(InvalidRequestError, match="other data or settings"):
        train(Household(), tmp_path / "broken", TrainConfig(**vars(TINY) | {"seed": 1}), interrupt)
    steps = []
    train(Household(), tmp_path / "broken", TINY, lambda step, *_: steps.append(step))

    assert steps == list(range(5, 13))
    whole, broken = (load_file(tmp_path / run / "model.safetensors") for run in ("whole", "broken"))
    torch.testing.assert_close(broken, whole)


def test_a_newer_format_is_refused_by_name(tmp_path):
    folder = shutil.copytree(SHIPPED / "household-small", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"maskworld": {"version": 2}}))
    with pytest.raises(InvalidRequestError, match="format version is 2"):
        SmallModel.load(folder)
