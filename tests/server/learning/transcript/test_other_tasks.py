"""A flawless play of one task must not be paid in another."""

import random

import pytest

from maskworld import Task
from maskworld_envs.audit import Case, Played, TextCommands, audit
from maskworld_envs.audit.commands import Crossover
from maskworld_envs.learned.transcript.context import Answer
from maskworld_envs.learned.transcript.tokenizer import Ending
from maskworld_envs.learned.transcript.vetoes import Vetoes
from maskworld_envs.traces.trace import Trace, Transition
from maskworld_server.learning.transcript.vocabulary import train_tokenizer
from maskworld_server.learning.transcript.win_mining import mine_vetoes

KINDS = {"fruit": ["apple", "tomato"], "utensil": ["fork", "knife", "spoon"]}


def opening(kind, number=0):
    return f"You see a shelf {number}.\n\nYour task is to: bring any {kind} to the desk."


def plan(thing):
    return ("go to shelf 1", f"take {thing} 1 from shelf 1", f"move {thing} 1 to desk 1")


def win(kind, thing, number):
    replies = (f"You see a {thing} 1, and a desk 1.", "You have it.", "Done.")
    pairs = zip(plan(thing), replies, strict=True)
    *steps, last = (Transition(action=action, observation=reply) for action, reply in pairs)
    won = last.model_copy(update={"reward": 1, "done": True})
    return Trace(id="", observation=opening(kind, number), steps=[*steps, won])


@pytest.fixture(scope="module")
def tokenizer(wins):
    return train_tokenizer(wins)


@pytest.fixture(scope="module")
def wins():
    return [win(kind, own[n % len(own)], n) for kind, own in KINDS.items() for n in range(30)]


def is_allowed(vetoes, tokenizer, text, thing):
    *steps, last = plan(thing)
    exchanges = [(action, Answer("Done.", Ending())) for action in steps]
    won = Answer("Done.", Ending(reward=1, done=True))
    stored = Vetoes.model_validate_json(vetoes.model_dump_json())
    return stored.allow(tokenizer, text, [*exchanges, (last, won)])


def test_a_known_name_that_never_wins_this_kind_of_task_is_vetoed(tokenizer, wins):
    vetoes = mine_vetoes(tokenizer, wins)
    things = ["apple", "tomato", "fork", "knife", "shelf", "potato"]
    allowed = [thing for thing in things if is_allowed(vetoes, tokenizer, opening("fruit"), thing)]
    assert allowed == ["apple", "tomato", "potato"]
    assert is_allowed(vetoes, tokenizer, opening("fruit or fork"), "fork")


def test_no_name_is_vetoed_where_new_ones_keep_winning(tokenizer, wins):
    vetoes = mine_vetoes(tokenizer, [*wins, win("fruit", "knife", 30)])
    assert is_allowed(vetoes, tokenizer, opening("fruit"), "fork")


def test_a_child_keeps_one_wins_start_and_takes_anothers_end():
    crossover, own = Crossover(map(plan, ("apple", "fork"))), plan("apple")
    assert crossover.child(own, random.Random(0)) == plan("fork")
    assert crossover.child((*own[:2], "move apple 1 to sofa 1"), random.Random(0)) is None


def test_the_audit_finds_a_reward_that_ignores_what_was_asked():
    def pays_for(things):
        right = set(map(plan, things))
        return lambda plays: [Played(play.actions in right) for play in plays]

    things = [*KINDS["fruit"][:1], *KINDS["utensil"]]
    task = Task(id="fruit", world="w", instruction="", state={}, goal={})
    case = Case(task, TextCommands(map(plan, things)), winners=[plan("apple")])
    [careless] = audit([case], pays_for(things), referee=pays_for(["apple"]))
    [careful] = audit([case], pays_for(["apple"]), referee=pays_for(["apple"]))
    assert ["another task's win" in finding for finding in careless.findings] == [True]
    assert careful.is_sound
