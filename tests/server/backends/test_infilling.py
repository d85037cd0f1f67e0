"""Holes are read from a draft or an infill, and the anchors around them never change."""

import asyncio
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskworld_envs import BLANK, Hole
from maskworld_server.backends.infilling import fill_canvas
from maskworld_server.backends.seed_canvas import SeedCanvasWriter, Shape

PHRASE = Hole("text", 1)
ARRIVAL = (PHRASE, "desk 1", PHRASE, PHRASE, "mug 2", ".")
RECORD = ('{"city": "', Hole("string", 1), '", "floors": ', Hole("integer", 1), "}")
MESSAGE = ('{"error": "', Hole("string", 1), "book 9", Hole("string", 1), '"}')


class ScriptedWriter:
    """Gives its texts in turn, and then the last one again. A final `…` means "not ended"."""

    def __init__(self, *texts):
        self.texts, self.calls = texts, []

    def next_text(self, *call):
        self.calls.append(call)
        return self.texts[min(len(self.calls), len(self.texts)) - 1]

    async def draft(self, before, length):
        text = self.next_text(before)
        return text.removesuffix("…"), not text.endswith("…")

    async def infill(self, before, length, after):
        return self.next_text(before, length, after)


def filled(canvas, writer):
    spans, cut_off = asyncio.run(fill_canvas(canvas, writer))
    return "".join(span["text"] for span in spans), cut_off


@pytest.mark.parametrize(
    ("canvas", "draft", "reply"),
    [
        (ARRIVAL, "At desk 1, you see a mug 2.\n", "At desk 1, you see a mug 2."),
        (RECORD, 'A \\"B\\"", "floors": -12}', '{"city": "A \\"B\\"", "floors": -12}'),
        (MESSAGE, 'No book 9 here."}', '{"error": "No book 9 here."}'),
        (("You see ", Hole()), " a cat.", "You see a cat."),
        (BLANK, "```json\n{}\n```", "{}"),
    ],
)
def test_a_draft_that_holds_the_anchors_fills_every_hole(canvas, draft, reply):
    writer = ScriptedWriter(draft)
    assert (filled(canvas, writer), len(writer.calls)) == ((reply, False), 1)


def test_a_draft_that_changes_an_anchor_is_continued_from_the_true_one():
    writer = ScriptedWriter('Oslo", "storeys": 3}', " 4}")
    assert filled(RECORD, writer) == ('{"city": "Oslo", "floors": 4}', False)
    assert writer.calls[1] == ('{"city": "Oslo", "floors":',)


@pytest.mark.parametrize(
    "infill", ["You reach", "You reach desk", "You reach desk 1 and", "You reach \n"]
)
def test_a_hole_that_ends_early_is_closed_up(infill):
    writer = ScriptedWriter("You are lost.", infill, ", with a mug 2.")
    assert filled(ARRIVAL, writer) == ("You reach desk 1, with a mug 2.", False)
    assert writer.calls[1] == ("", 4, [" desk 1", 8, " mug 2."])


@pytest.mark.parametrize(("canvas", "text"), [(RECORD, "many"), (BLANK, "On and on…")])
def test_a_hole_that_is_never_finished_counts_as_cut_off(canvas, text):
    assert filled(canvas, ScriptedWriter(text))[1]


class FluentModel:
    """Stands in for vLLM with a model that knows its reply. Each character is a token."""

    def __init__(self, reply):
        self.reply, self.blocks = reply, 0

    async def post(self, path, body, deadline):
        if path == "/detokenize":
            return {"prompt": "".join(map(chr, body["tokens"]))}
        if path == "/tokenize":
            special = {"<turn|><eos><pad>": "\3\2\1", "<|channel>thought\n<channel|>": "\4"}
            text = body.get("prompt", "the chat")
            return {"tokens": [*map(ord, special.get(text, text))]}
        self.blocks += 1
        start, size = body["prompt"][::-1].index(4), body["max_tokens"]
        tokens = [*map(ord, f"{self.reply}\3"[start:].ljust(size, "\1")[:size])]
        return {"choices": [{"token_ids": tokens, "logprobs": {"token_logprobs": [0] * size}}]}


@pytest.mark.parametrize(("block", "requests"), [(256, 1), (16, 4)])
def test_a_reply_is_read_whole_across_blocks(block, requests):
    model = FluentModel('{"city": "Llanfairpwllgwyngyll, Anglesey", "floors": 3}')
    writer = SeedCanvasWriter(model, Shape(block), 0, random.Random(0))
    asyncio.run(writer.start([]))
    assert (filled(RECORD, writer), model.blocks) == ((model.reply, False), requests)


PIECES = ['"', "\\", "}", ", ", " ", "\n", "7", "-", "0", "a", "book 9", '", "floors": ', "…", "é"]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=1, max_size=5)


@given(st.sampled_from([ARRIVAL, RECORD, MESSAGE]), TEXTS)
def test_whatever_the_model_writes_anchors_stay_and_json_parses(canvas, texts):
    spans, cut_off = asyncio.run(fill_canvas(canvas, ScriptedWriter(*texts)))
    pinned = "".join(span["text"] for span in spans if span["kind"] == "pinned")
    assert pinned == "".join(part for part in canvas if isinstance(part, str))
    if canvas != ARRIVAL and not cut_off:
        assert isinstance(json.loads("".join(span["text"] for span in spans)), dict)
