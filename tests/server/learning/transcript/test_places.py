"""How method `transcript` finds a fixed map in its logs, and where the agent is on it."""

import random

import pytest

from maskworld_envs.learned.transcript.history import Action
from maskworld_envs.learned.transcript.tokenizer import Tokenizer
from maskworld_envs.traces.trace import Trace, Transition
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.learning.transcript.vocabulary import train_tokenizer

RING = ["harbour", "market", "temple", "forest", "quarry", "castle"]
WARES = ["fish", "bread", "candle", "acorn", "flint", "sword"]
LOOK = ("look", "A sign")
STRONG = 2


def trace_of(start, steps, task=0):
    opening = f"You wake at the {start}.\nThis is errand {task}."
    transitions = [Transition(action=action, observation=reply) for action, reply in steps]
    return Trace(id=str(task), observation=opening, steps=transitions)


def walk(place):
    return f"walk to {place}", f"You reach the {place}."


def logs(*, is_fixed):
    """A walker goes round a ring of places, and takes what each one has."""
    rng = random.Random(0)
    for task in range(150):
        ring, wares = (RING, WARES) if is_fixed else (rng.sample(RING, 6), rng.sample(WARES, 6))
        first = at = rng.randrange(6)
        steps = []
        for _ in range(6):
            at = (at + rng.choice((-1, 1))) % 6
            sign = (
                f"A sign points to {ring[at - 1]} and {ring[(at + 1) % 6]}. It sells {wares[at]}."
            )
            steps += [walk(ring[at]), ("look", sign), (f"take {wares[at]}", "Taken.")]
        yield trace_of(ring[first], steps, task)


@pytest.fixture(scope="module")
def tokenizer():
    stored = train_tokenizer(list(logs(is_fixed=True))).vocabulary
    return Tokenizer(stored.model_validate_json(stored.model_dump_json()))


def surprise(tokenizer, start, steps, action, forgotten=0):
    episode = TokenEpisode.encode(tokenizer, trace_of(start, steps)).window(forgotten)
    transcript = episode.begin(tokenizer)
    for step in episode.steps:
        transcript.append(step.action, step.reply)
    _, kind, names = Action.parse(tokenizer, tokenizer.encode(action, {}))
    return transcript.surprise(kind, names)


def test_an_action_surprises_where_the_logs_never_accept_it(tokenizer):
    assert surprise(tokenizer, "harbour", [LOOK], "walk to market") == 0
    assert surprise(tokenizer, "harbour", [LOOK], "walk to temple") == STRONG
    assert surprise(tokenizer, "harbour", [walk("market")], "walk to temple") == 0
    assert surprise(tokenizer, "harbour", [walk("market")], "take bread") == 0
    assert surprise(tokenizer, "harbour", [walk("market")], "take fish") == STRONG


def test_what_a_reply_shows_here_is_no_surprise_until_the_agent_leaves(tokenizer):
    steps = [walk("market"), ("look", "It sells sword.")]
    assert surprise(tokenizer, "harbour", steps, "take sword") == 0
    assert surprise(tokenizer, "harbour", [*steps, walk("temple")], "take sword") == STRONG


def test_the_place_outlasts_the_window(tokenizer):
    steps = [walk("market"), ("take bread", "Taken.")]
    assert surprise(tokenizer, "harbour", steps, "walk to temple", forgotten=1) == 0
    assert surprise(tokenizer, "harbour", steps, "walk to castle", forgotten=1) == STRONG


def test_a_map_that_differs_in_each_episode_gives_no_places():
    assert train_tokenizer(list(logs(is_fixed=False))).vocabulary.places is None


def test_things_that_only_share_a_room_give_no_places(plain_logs):
    assert train_tokenizer(plain_logs).vocabulary.places is None
