"""Compares diffusion with autoregressive training, at equal size, data and minutes on one core.

    python benchmarks/paradigms.py TRAIN_LOGS TEST_LOGS OTHER_DOMAIN_LOGS [MINUTES]

Both models read the last reply and the call, and write the reply word by word. They get none of
a learned world's references, which would do most of the work for either.
"""

import json
import random
import re
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from rouge_score.rouge_scorer import RougeScorer

from maskworld_envs import BLANK, Context, Hole, Name, Turn
from maskworld_envs.traces.reading import read_logs
from maskworld_server.backends.small import DECODING
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.backends.vocabulary import END, Codebook
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import Gap, Request
from maskworld_server.learning.small import trainer

PIECE = re.compile(r"\w+|\W+")
FIELD = re.compile(r'(?<=\w)": "?(\w[^"{}\[\],]*?)(?="?[,}])')
LONGEST = 80
BLOCK = 16
DECODERS = {
    "autoregressive": ("autoregressive", replace(DECODING, block_size=1)),
    "diffusion": ("both", replace(DECODING, block_size=BLOCK)),
    # Always takes what the block says, and so always sees the block's later anchors.
    "diffusion, one pass a block": ("both", replace(DECODING, block_size=BLOCK, threshold=0)),
}


class Exchange(NamedTuple):
    earlier: list[str]
    call: list[str]
    reply: list[str]
    fields: list[tuple[int, int]]
    """Each JSON value has a span of pieces, which starts at the colon before it."""


def exchanges(path: Path) -> list[Exchange]:
    """Return each distinct call and reply that is short enough."""
    found = {}
    for trace in read_logs([path]).traces:
        earlier = []
        for step in trace.steps:
            call, reply = PIECE.findall(step.action), PIECE.findall(step.observation)
            if max(len(call), len(reply)) <= LONGEST:
                exchange = Exchange(earlier[:40], call, reply, fields(step.observation))
                found.setdefault((step.action, step.observation), exchange)
            earlier = reply
    return list(found.values())


def fields(reply: str) -> list[tuple[int, int]]:
    ends = ((hit.start(), hit.end()) for hit in FIELD.finditer(reply))
    spans = (tuple(len(PIECE.findall(reply[:at])) for at in pair) for pair in ends)
    return [(start, end) for start, end in spans if end - start <= BLOCK // 2]


def as_turn(exchange: Exchange, known: set[str], span: tuple[int, int] | None) -> Turn:
    earlier, call, reply = (
        tuple(p if p in known or not p[0].isalnum() else Name(p) for p in pieces)
        for pieces in exchange[:3]
    )
    canvas = (*reply[: span[0]], Hole(), *reply[span[1] :]) if span else BLANK
    wording = reply[slice(*span)] if span else reply
    context = Context(earlier, (call,))
    return Turn(after=None, reason=None, context=context, canvas=canvas, wording=(wording,))


def train(lessons: list[Exchange], known: set[str], settings: trainer.TrainConfig) -> tuple:
    def draw(rng: random.Random, count: int) -> list[Turn]:
        turns = []
        for lesson in rng.choices(lessons, k=count):
            # Hidden words teach it to copy those that it has never met.
            hidden = {word for word in lesson.call if rng.random() < 0.25}
            span = rng.choice(lesson.fields) if lesson.fields and rng.random() < 0.7 else None
            turns.append(as_turn(lesson, known - hidden, span))
        return turns

    model = trainer.untrained([as_turn(lesson, known, None) for lesson in lessons], settings)
    steps = []
    with tempfile.TemporaryDirectory() as out:
        trainer.fit(model, draw, Path(out), ["paradigms"], settings, lambda *_: steps.append(1))
    return model, len(steps)


def score(model: SmallModel, engine: Engine, tests: list[Exchange], known: set[str]) -> dict:
    def whole(test: Exchange) -> tuple[str, str]:
        codebook = Codebook(model.vocabulary)
        prompt, positions = codebook.prompt(as_turn(test, known, None).context)
        [done] = engine.complete([Request(prompt, [Gap(3 * LONGEST, frozenset({END}))], positions)])
        return "".join(test.reply), codebook.decode(done.fillings[0])

    def field(test: Exchange, span: tuple[int, int], later_anchors: bool) -> bool:
        """Fill one field, given its length in tokens, and return whether it is right."""
        turn, codebook = as_turn(test, known, span), Codebook(model.vocabulary)
        prompt, positions = codebook.prompt(turn.context)
        parts = turn.canvas[: span[0]], turn.wording[0], turn.canvas[span[0] + 1 :]
        before, value, after = (codebook.encode(part, new_slots=False) for part in parts)
        canvas = [before, Gap(len(value)), [*after, END] if later_anchors else []]
        [done] = engine.complete([Request(prompt, canvas, positions)])
        return done.fillings[0] == value

    pairs, rouge = list(map(whole, tests)), RougeScorer(["rougeL"])
    spans = [(test, span) for test in tests for span in test.fields]
    return {
        "replies": len(pairs),
        "exact_match": fmean(truth == text for truth, text in pairs),
        "rouge_l": fmean(rouge.score(*pair)["rougeL"].fmeasure for pair in pairs),
        "fields": len(spans),
        "field_after_anchors": fmean(field(*case, False) for case in spans),
        "field_between_anchors": fmean(field(*case, True) for case in spans),
    }


def compare(lessons: Path, tests: dict[str, Path], settings: trainer.TrainConfig) -> dict:
    learned = exchanges(lessons)
    counts = Counter(word for lesson in learned for word in {*lesson.call, *lesson.reply})
    known = {word for word, count in counts.items() if count >= 4}
    seen = {(*lesson.call, *lesson.reply) for lesson in learned}
    models, report = {}, {}
    for name, (objective, decoding) in DECODERS.items():
        if objective not in models:
            models[objective] = train(learned, known, replace(settings, objective=objective))
        model, steps = models[objective]
        engine = Engine(model.network.eval(), decoding)
        report[name] = {"lessons": len(learned), "training_steps": steps}
        for domain, path in tests.items():
            unseen = [test for test in exchanges(path) if (*test.call, *test.reply) not in seen]
            report[name][domain] = score(model, engine, unseen, known)
    return report


if __name__ == "__main__":
    torch.set_num_threads(1)
    lessons, inside, outside = map(Path, sys.argv[1:4])
    minutes = float(sys.argv[4]) if sys.argv[4:] else 5
    settings = trainer.TrainConfig(steps=10**6, minutes=minutes, batch_size=32)
    tests = {"in_domain": inside, "out_of_domain": outside}
    print(json.dumps(compare(lessons, tests, settings), indent=2))
