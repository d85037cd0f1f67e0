"""Serving runs a folded copy of the network on packed rows. Training's network is its reference."""

import asyncio
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from maskworld_envs import BLANK, Conditions, Hole
from maskworld_envs.learned.storage import load_world
from maskworld_envs.learned.transcript.tokenizer import OBJECTION, REFUSED
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.transcript.backend import TranscriptBackend
from maskworld_server.backends.transcript.batches import Row, collate
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.backends.transcript.decoding import ReplySequence
from maskworld_server.backends.transcript.features import Column
from maskworld_server.backends.transcript.layers import Inputs
from maskworld_server.backends.transcript.network import Memory, Network

STORED = Path(__file__).parents[3] / "stored"
CPU = torch.device("cpu")


class CheckedSequence(ReplySequence):
    """This compares every probability that it is given with that of a plain pass."""

    def row(self, model_input):
        row, network = super().row(model_input), self.reference
        views = [*self.request.step.transcript.views, row.views[-1]]
        columns = row.columns.astype(np.int32)
        whole = Row(columns, 0, views, columns[:, Column.STEP], row.readouts + row.first_fed)
        self.inputs = Inputs.of(collate([whole]), CPU)
        self.encoded = network.encode(self.inputs, Memory(self.inputs.tokens))
        self.next_token = network.next_token(self.inputs, self.encoded)
        return row

    def is_refused(self, chance):
        marker = self.encoded.states[0, self.inputs.readouts[0, 0]]
        self.compare("refusal", chance, self.reference.refusal_logits(marker)[0].sigmoid())
        return super().is_refused(chance)

    def verify(self, probabilities):
        self.compare(
            "draft" if len(probabilities) > 1 else "next", probabilities, self.next_token[0]
        )
        self.kept = super().verify(probabilities)
        return self.kept

    def propose(self, probabilities):
        block = torch.tensor([[self.block(self.reference.shape.block_size)]])
        [[expected]] = self.reference.denoise(
            self.inputs, self.encoded, self.next_token, torch.tensor([[self.kept]]), block
        )
        self.compare(
            "pins" if self.has_pins else "block", probabilities, expected[: len(probabilities)]
        )
        return super().propose(probabilities)

    def compare(self, kind, found, expected):
        np.testing.assert_allclose(found, expected.numpy(), rtol=5e-3, atol=1e-6)
        self.compared.add(kind)


def model_of(world, device):
    """Return the stored model with noise on every weight, so that none is zero."""
    model = TranscriptModel.load(world.own_model)
    torch.manual_seed(0)
    network = Network(replace(model.network.shape, denoiser_layers=2))
    network.load_state_dict(model.network.state_dict(), strict=False)
    with torch.no_grad():
        for weights in network.parameters():
            weights += 0.01 * torch.randn_like(weights)
    return model._replace(network=network.to(device))


def requests_of(world):
    cases = list(world.follow(world.episodes["test"][0]))[:8]
    for seed, case in enumerate(cases):
        action = case.transition.action + (" Zürich" if seed == 2 else "")
        context = world.prepare(case.state, action, Conditions(checked=True)).context
        canvas = BLANK if seed % 3 else (Hole(size=2), " Zürich ", Hole(size=3))
        yield FillRequest(world.briefing(case.state), context, canvas, temperature=1, seed=seed)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("folder", ["2/house", "3/depot"])
def test_serving_gives_the_probabilities_of_training(folder, device, monkeypatch):
    world, compared = load_world(STORED / folder), set()
    settings = {"reference": model_of(world, "cpu").network, "compared": compared}
    checked = type("Checked", (CheckedSequence,), settings)
    monkeypatch.setattr("maskworld_server.backends.transcript.engine.ReplySequence", checked)
    backend = TranscriptBackend(world.name, model_of(world, device))
    # A small budget makes the first prompts prefill in chunks, beside rows that decode.
    scheduler = backend.engine.scheduler
    scheduler.limits = replace(scheduler.limits, max_pass_tokens=40)

    backend.engine.complete(map(backend.request, requests_of(world)))

    assert compared == {"refusal", "next", "draft", "block", "pins"}
    assert backend.usage().cached_tokens > 0
    asyncio.run(backend.close())


def test_changed_weights_are_served_once_the_engine_forgets():
    world = load_world(STORED / "3/depot")
    model = model_of(world, "cpu")
    backend = TranscriptBackend(world.name, model)
    *_, fill = requests_of(world)
    for bias, is_refused in ((-100, False), (100, True)):
        torch.nn.init.constant_(model.network.refusal.bias, bias)
        backend.engine.forget()
        [completion] = backend.engine.complete([backend.request(fill)])
        assert (completion.fillings[0][0] in (OBJECTION, REFUSED)) == is_refused
    asyncio.run(backend.close())
