"""Measures a fine-tuned chat model on ALFWorld logs. See docs/guides/convert-to-diffusion.md.

    python benchmarks/conversion.py ALFWORLD_FOLDER MODEL [accuracy] [anchors] [speed]

The folder holds `games/` and recorded episodes in `*.jsonl`. By default all three are measured.
"""

import asyncio
import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
from transformers import AutoTokenizer

from fidelity import recordings
from maskworld.server_process import ServerProcess
from maskworld_envs import BLANK, Conditions, Hole
from maskworld_envs.household import Household
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.loading import load_local
from maskworld_server.engine.requests import Gap

REFUSAL = "Nothing happens."
PLAYERS = 16
OPEN_TOKENS = 2
"""A reply's first tokens, such as `You pick` or `Nothing happens`, say if the action worked."""


def accuracy(folder: Path, model: str) -> dict:
    """Measure exact match through a real server, under `free`: nothing is pinned or repaired."""
    server = ServerProcess(["--model", f"household={model}"])
    settings = {"grounding": "free", "trace": True, "max_steps": 999, "timeout": 3600}

    def play(episode: tuple) -> list[tuple[str, str, dict]]:
        task, actions, truths = episode
        with gym.make("maskworld/Household-v0", **server.address._asdict(), **settings) as env:
            env.reset(options={"task": task})
            steps = [env.step(action) for action in actions]
        return [(step[0], truth, step[-1]) for step, truth in zip(steps, truths, strict=True)]

    with ThreadPoolExecutor(PLAYERS) as pool:
        steps = [step for episode in pool.map(play, recordings(folder)) for step in episode]
    server.stop()
    steps = [step for step in steps if step[2]["source"] == "model"]  # The rules answer `help`.
    slices = {
        "exact": steps,
        "refusals": [step for step in steps if step[1] == REFUSAL],
        "lists_of_9": [step for step in steps if step[1].count(", a") >= 8],
    }
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokens = sum(len(tokenizer.tokenize(text)) + 1 for text, _, _ in steps)  # With the stop token.
    passes = sum(len(info["trace"]) - 1 for _, _, info in steps)
    return {
        name: f"{sum(text == truth for text, truth, _ in part)}/{len(part)}"
        for name, part in slices.items()
    } | {"tokens_a_pass": round(tokens / passes, 2)}


def sample(folder: Path, count: int) -> list[tuple[FillRequest, str]]:
    world, pairs = Household(), []
    for task, actions, truths in recordings(folder):
        house = world.start(task)
        for action, truth in zip(actions, truths, strict=True):
            turn = world.prepare(house, action, Conditions(strict=True))
            house = turn.after
            if turn.context:
                pairs.append((FillRequest(world.briefing(house), turn.context, BLANK), truth))
    return random.Random(0).sample(pairs, count)


def anchors(folder: Path, model: str) -> dict:
    """Count correct first tokens when the rest of the reply is absent, pinned or in the prompt."""
    backend, tokenizer = load_local(model), AutoTokenizer.from_pretrained(model)
    requests, expected = {"not_given": [], "pinned": [], "stated_in_the_prompt": []}, []
    for fill_request, truth in sample(folder, 300):
        tokens = tokenizer.encode(truth, add_special_tokens=False)
        expected.append(tokens[:OPEN_TOKENS])
        rest, gap = [*tokens[OPEN_TOKENS:], tokenizer.eos_token_id], Gap(OPEN_TOKENS)
        form = (Hole(size=1), tokenizer.decode(rest[:-1]))
        plain, _ = backend.request(fill_request)
        stated, _ = backend.request(replace(fill_request, canvas=form))
        requests["not_given"].append(replace(plain, canvas=[gap]))
        requests["pinned"].append(replace(plain, canvas=[gap, rest]))
        requests["stated_in_the_prompt"].append(replace(stated, canvas=[gap]))
    result = {}
    for name, batch in requests.items():
        written = [completion.fillings[0] for completion in backend.engine.complete(batch)]
        right = sum(ours == theirs for ours, theirs in zip(written, expected, strict=True))
        result[name] = f"{right}/{len(expected)}"
    return result


def speed(folder: Path, model: str) -> dict:
    backend = load_local(model)
    fill_requests = [fill_request for fill_request, _ in sample(folder, 96)]

    async def per_second(batches: list[list[FillRequest]]) -> float:
        started = time.perf_counter()
        for batch in batches:
            await asyncio.gather(*map(backend.fill, batch))
        return round(sum(map(len, batches)) / (time.perf_counter() - started), 2)

    return {
        "observations_a_second_singly": asyncio.run(per_second([[q] for q in fill_requests[:32]])),
        "observations_a_second_at_64": asyncio.run(per_second([fill_requests[32:]])),
    }


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (accuracy, anchors, speed)}
    for name in sys.argv[3:] or measures:
        print(json.dumps({name: measures[name](Path(sys.argv[1]), sys.argv[2])}), flush=True)
