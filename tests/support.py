import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from maskworld import Task
from maskworld_envs import BLANK, Conditions
from maskworld_envs.core.text import fill, holes
from maskworld_envs.household import Household
from maskworld_server.backends.backend import Backend, FillRequest, FillResult
from maskworld_server.episodes.episode import Hosted
from maskworld_server.episodes.service import Limits, Service
from maskworld_server.stores.sqlite import SqliteStore

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
STORED = ROOT / "tests" / "stored"
MASKWORLD = [sys.executable, "-m", "maskworld_server"]


@contextlib.contextmanager
def running_server(*flags, within=(), **options):
    command = [*within, *MASKWORLD, "serve", "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0], process
        finally:
            process.kill()


def service_of(world, backend, store=None, **limits):
    return Service([Hosted(world, backend)], store or SqliteStore(), Limits(**limits))


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def metrics(url, **options):
    """By name and labels, as they stand in the text."""
    lines = httpx.get(f"{url}/metrics", **options).text.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {series: float(value) for series, value in pairs}


def live_episodes(url):
    return metrics(url)["maskworld_episodes"]


def run(*arguments, **options):
    command = [*MASKWORLD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def call(tool, /, **arguments):
    return json.dumps({"name": tool, "arguments": arguments})


def play(world, state, actions, **conditions):
    """Each action's turn, under the rules alone."""
    turns = []
    for step, action in enumerate(actions, start=1):
        turns.append(world.prepare(state, action, Conditions(step=step, **conditions)))
        state = world.resolve(turns[-1], turns[-1].rules_text).state
    return turns


def without_records(world):
    return world.start(Task(id="empty", world=world.name, instruction="", state={}, goal={}))


def household_question(action, canvas=BLANK, **settings):
    world = Household()
    house = world.start(world.generate(7))
    [turn] = play(world, house, [action], strict=True)
    return FillRequest(world.briefing(house), turn.context, canvas, **settings)


class Scripted(Backend):
    """Stands in for a model that is wrong, or down, in just the way that a test needs."""

    name = "scripted"

    def __init__(self, write, large=False):
        self.write, self.large, self.questions = write, large, []

    async def fill(self, question):
        self.questions.append(question)
        fillings = self.write(question)
        if isinstance(fillings, str):
            fillings = [fillings] * len(holes(question.canvas))
        text = fill(question.canvas, fillings)
        return FillResult(text, len(text) - sum(map(len, fillings)), 0.5)

    async def close(self):
        pass


def run_in(environment, *arguments, **variables):
    """Runs Python in a trainer's own virtual environment, where its pins conflict with ours."""
    python = ROOT / f".venv-{environment}" / "bin" / "python"
    if not python.exists():
        pytest.skip(f".ci/run has not installed {environment}")
    quiet = {"GRADIO_ANALYTICS_ENABLED": "False", "RAY_USAGE_STATS_ENABLED": "0"}
    result = subprocess.run(
        [python, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | quiet | variables,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
