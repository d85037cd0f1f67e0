"""A tiny random DiffusionGemma in a real vLLM.

Its embeddings are tied and its layers are weak, so at each position it predicts the token that it
was given. Its replies therefore show which tokens vLLM held fixed.
"""

import asyncio
import json

import pytest

from maskworld_envs import Hole
from maskworld_server.backends.endpoint import Endpoint
from maskworld_server.backends.remote import RemoteBackend
from support import ROOT, household_question
from tiny_diffusion_gemma import tiny_tokenizer, write_diffusion_gemma
from vllm_server import PYTHON, vllm_server

pytestmark = [
    pytest.mark.peer,
    pytest.mark.skipif(not PYTHON.exists(), reason=".ci/run has not installed vLLM"),
]

BLOCK = 64


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    folder = write_diffusion_gemma(tmp_path_factory.mktemp("diffusiongemma"), BLOCK)
    flags = ["--served-model-name", "diffusiongemma", "--language-model-only", "--enforce-eager"]
    flags += ["--max-num-batched-tokens", "1024", "--max-num-seqs", "4"]
    variables = {"PYTHONPATH": str(ROOT / "tests" / "vllm_site"), "TRITON_INTERPRET": "1"}
    variables |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "TORCHDYNAMO_DISABLE": "1"}  # For speed.
    with vllm_server(folder, *flags, **variables) as (url, _):
        yield url


@pytest.fixture
def blocks(monkeypatch):
    """Collects each request for a block, with the tokens that came back."""
    found, post = [], Endpoint.post

    async def recording(self, path, body, deadline):
        reply = await post(self, path, body, deadline)
        if path == "/completions":
            found.append((body, reply["choices"][0]["token_ids"]))
        return reply

    monkeypatch.setattr(Endpoint, "post", recording)
    return found


def fill_all(url, *canvases):
    async def main():
        backend = RemoteBackend(url, "diffusiongemma", timeout=600, short_prompt=True)
        questions = [household_question("look", canvas, trace=True) for canvas in canvases]
        try:
            return await asyncio.gather(*map(backend.fill, questions))
        finally:
            await backend.close()

    return asyncio.run(main())


def at_pins(body, tokens):
    return [tokens[at] for at in body["vllm_xargs"]["diffusion_pinned"]]


def test_vllm_holds_the_anchors_on_both_sides_of_a_hole(vllm, blocks):
    [answer] = fill_all(vllm, ("You see ", Hole("text", 1), "mug 1."))
    opening, hole, closing = answer.frames[0]
    assert answer.text == f"You see {hole['text']}mug 1."
    assert [span["kind"] for span in (opening, hole, closing)] == ["pinned", "generated", "pinned"]
    assert (answer.pinned_chars, 0 < answer.confidence < 1) == (len("You see mug 1."), True)

    infill, returned = blocks[-1]
    seed, decode = infill["vllm_xargs"]["diffusion_seed_canvas"], tiny_tokenizer().decode
    assert decode(infill["prompt"]).endswith("<|channel>thought\n<channel|>")
    assert decode(at_pins(infill, seed)).startswith("You see mug 1.<turn|><pad>")
    assert decode(at_pins(infill, returned)).startswith("You see mug 1.<turn|>")
    assert returned != seed  # The free positions were denoised.


def test_anchors_longer_than_a_block_come_back_unchanged(vllm, blocks):
    long = "Žluťoučký <turn|> kůň 🐎 " * 6
    canvas = (f'{{"a": "{long}", "b": "', Hole("string", 1), f'", "c": "{long}"}}')
    for answer in fill_all(vllm, canvas, canvas):  # Both meet the refusal of our first sizes.
        reply = json.loads(answer.text)
        assert (reply["a"], reply["c"], answer.cut_off) == (long, long, False)
    end_of_turn = tiny_tokenizer().convert_tokens_to_ids("<turn|>")
    assert {body["prompt"].count(end_of_turn) for body, _ in blocks} == {2}  # The template's own.
    assert {len(returned) for _, returned in blocks} == {BLOCK}
