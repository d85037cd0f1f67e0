import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile

import httpx
import pytest

from forked import Command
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
SOURCES = ("client", "envs", "server")
MASKWORLD = [sys.executable, "-m", "maskworld_server"]


@contextlib.contextmanager
def started(*arguments, cwd=None):
    """Start a command, and yield its process and its output. It is killed afterwards."""
    reader, writer = os.pipe()
    with Path(os.devnull).open() as nothing, os.fdopen(writer, "w") as stdout:
        process = Command(arguments, nothing, stdout, sys.__stderr__, cwd)
    with os.fdopen(reader) as output, process:
        yield process, output


@contextlib.contextmanager
def _started_afresh(*arguments, within=(), **options):
    command = [*within, *MASKWORLD, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, process.stdout
        finally:
            process.kill()


@contextlib.contextmanager
def running_server(*flags, cwd=None, **options):
    """Yield a server's URL and process.

    The server is a fork, unless `options` are given: those of `Popen`, or `within`, a command to
    run it under. Then it is a new interpreter, which takes seconds longer to start.
    """
    start = _started_afresh if options else started
    with start("serve", "--port", 0, *flags, cwd=cwd, **options) as (process, output):
        yield re.search(r"http://\S+", output.readline())[0], process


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


def run(*arguments, input="", cwd=None, env=None):
    """Run a command to its end, in a fork. With `env`, it runs in a new interpreter."""
    if env:
        command = [*MASKWORLD, *map(str, arguments)]
        options = {"input": input, "cwd": cwd, "env": env, "timeout": 300}
        return subprocess.run(command, capture_output=True, text=True, **options)
    with TemporaryFile("w+") as stdin, TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        stdin.write(input)
        stdin.seek(0)
        with Command(arguments, stdin, out, err, cwd) as process:
            status = process.wait(300)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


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


def run_in(environment, *arguments, within=(), **variables):
    """Runs Python in a trainer's own virtual environment, where its pins conflict with ours."""
    python = ROOT / f".venv-{environment}" / "bin" / "python"
    if not python.exists():
        pytest.skip(f".ci/run has not installed {environment}")
    quiet = {"GRADIO_ANALYTICS_ENABLED": "False", "RAY_USAGE_STATS_ENABLED": "0"}
    # That environment sees our libraries, but not our editable install.
    sources = {"PYTHONPATH": os.pathsep.join(str(ROOT / name) for name in SOURCES)}
    result = subprocess.run(
        [*within, python, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | quiet | sources | variables,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
